"""A class that the reference lacks scores zero there. That gain must not hide a loss in the others."""

import statistics

from detcheck.data.classes import ClassJoin
from detcheck.gate.finding import Finding
from detcheck.gate.scored import Scored
from detcheck.report.scores import points
from detcheck.text import listing
from detcheck.verdict import Verdict
from detcheck.verdict.accuracy import MIN_BASELINE_MAP, judge_map


def judge_common_classes(then: ClassJoin, now: ClassJoin, before: Scored, after: Scored, budget: float) -> Finding:
    names, earlier = after.dataset.truth.distinct_classes, before.boxes.scores.ap_by_class
    # Where the same label finds nothing, it was another class and not another name.
    renamed = [label for label in then.renamed if (earlier[names[label]] or 0) >= MIN_BASELINE_MAP]
    known = set(then.labels.values()).difference(then.renamed).union(renamed)
    new = [names[label] for label in sorted(set(now.labels.values()) - known) if earlier[names[label]] is not None]
    finding = Finding()
    if renamed:
        finding.lines.append(f"The reference has other names for: {listing([names[each] for each in renamed])}.")
    if not new:
        return finding
    finding.lines.append(f"Not compared, since the reference lacks them: {listing(new)}.")
    if not any(earlier[names[label]] is not None for label in known):
        return Finding(Verdict.NOT_COMPARABLE, [*finding.lines, "No class is left to compare."])
    common = [name for name, ap in earlier.items() if ap is not None and name not in new]
    for metric, *sides in (("mAP", before.boxes, after.boxes), ("mask mAP", before.masks, after.masks)):
        means = [statistics.fmean(each.scores.ap_by_class[name] or 0 for name in common) for each in sides if each]
        if len(means) == len(sides) and not judge_map(means[0], means[1], budget).passes:
            fell = f"{metric} fell from {points(means[0])} to {points(means[1])}; the budget is {budget:g}."
            finding.join(Finding(Verdict.REGRESSED, [f"On the classes that the reference knows, {fell}"]))
    return finding
