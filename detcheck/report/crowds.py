"""Miss rates and errors as people read them, in the gate and in the commands."""

from collections.abc import Iterator, Sequence

from rich.table import Table

from detcheck.metrics.bootstrap import Shift
from detcheck.metrics.crowds.scores import CrowdRun
from detcheck.metrics.crowds.subsets import SUBSETS
from detcheck.report.scores import VISIBLE, points, signed, span, table
from detcheck.store.checks import Check, Rule, Verdict
from detcheck.store.results import CrowdResult
from detcheck.verdict.budgets import CrowdBudgets
from detcheck.verdict.crowds import MAX_MISS_RATE, firm_budgets

UNITS = "Lower is better. missed_ is in % of its objects, false_ in 100 images, and rep_ in hundredths."


def explanation(checks: Sequence[Check], result: CrowdResult, now: CrowdRun, before: CrowdRun | None) -> Iterator[str]:
    """Explain a miss rate that regressed. With the earlier run, count only what scores high enough for it to see."""
    if not any((check.rule, check.verdict) == (Rule.MISS_RATE, Verdict.REGRESSED) for check in checks):
        return
    counts = now.counts if before is None else now.above(before.floor).counts
    if before is None:
        earlier = {
            name: round((result.shifts.get(name, Shift()).before or 0) * out_of) for name, (_, out_of) in counts.items()
        }
    else:
        earlier = {name: errors for name, (errors, _) in before.above(before.floor).counts.items()}
    counted = {name: (earlier[name], errors, out_of) for name, (errors, out_of) in counts.items() if out_of}

    def growth(*names: str) -> int:
        return sum(counted[name][1] - counted[name][0] for name in names if name in counted)

    by_visibility = "missed_bare" in result.counts
    hidden, plain = (
        (("missed_partial", "missed_heavy"), "missed_bare")
        if by_visibility
        else (("missed_overlapping",), "missed_isolated")
    )
    causes = {
        f"More {'occluded' if by_visibility else 'overlapping'} objects are missed": growth(*hidden),
        "More objects in plain view are missed": growth(plain),
        "There are more false positives between neighbours": growth("false_crowd"),
        "There are more duplicate or misplaced boxes on single objects": growth("false_localisation"),
        "There are more false positives on the background": growth("false_background"),
    }
    cause = max(causes, key=causes.__getitem__)
    yield (
        f"{cause}: {causes[cause]:,} more than before."
        if causes[cause] > 0
        else "No kind of error is more common, so the scores rank worse."
    )
    for kind, title in (("missed_", "Missed objects"), ("false_", "False positives")):
        changes = (
            f"{name.removeprefix(kind)} {old:,} -> {new:,}" + f" of {out_of:,}" * (kind == "missed_")
            for name, (old, new, out_of) in counted.items()
            if name.startswith(kind)
        )
        yield f"{title}: {', '.join(changes)}."
    for name, rates in result.sensitivity.scores.items() if result.sensitivity else ():
        shift = result.shifts.get(name, Shift())
        if (
            result.sensitivity
            and (shift.delta or 0) >= VISIBLE
            and (shift.after or 0) - min(rates) > (shift.delta or 0) / 2
        ):
            there = f"at {result.sensitivity.best(name):g}, the same candidates give `{name}` {points(min(rates))}"
            yield f"Another NMS threshold would win most of it back: {there}."


def weak_gates(run: CrowdRun, budgets: CrowdBudgets) -> Iterator[str]:
    firm = firm_budgets(budgets, run.scenes.headlines)
    for name, objects in run.objects.items():
        if name in firm and (run.scores[name] or 0) > MAX_MISS_RATE:
            yield f"The miss rate of `{name}` is {points(run.scores[name])}, so its gate cannot fail."
        elif name in firm and objects * firm[name] < 100:
            worth = f"each of its {objects} objects is {100 / objects:.1f} points"
            yield f"`{name}` is too small for a budget of {firm[name]:g}: {worth}."


def crowd_tables(title: str, result: CrowdResult) -> Iterator[Table]:
    rows = []
    for name, value in result.scores.items():
        # A plain mean matters only where it stands in for an MR^-2 of 0.
        subset = name.removeprefix("mean_")
        if value is not None and (
            name == subset or 0 in (result.scores[subset], result.shifts.get(subset, Shift()).before)
        ):
            count = "{:,} of {:,}" if name.startswith("missed_") else "{:,}"
            size = (
                count.format(*result.counts[name])
                if name in result.counts
                else f"of {result.objects[name]:,}"
                if name in SUBSETS
                else ""
            )
            shift = result.shifts.get(name, Shift())
            change = [points(shift.before), signed(shift.delta), span(shift)] if result.shifts else []
            rows.append([f"MR-2 {name}" if name in SUBSETS else name, size, points(value), *change])
    headers = [
        result.name,
        "count",
        "now" if result.shifts else "value",
        *["before", "change", "95% interval"] * bool(result.shifts),
    ]
    yield table(title, headers, rows, UNITS)
    if (swept := result.sensitivity) is not None:
        lines = (
            [
                name if name == "mAP" else f"MR-2 {name}",
                *map(points, values),
                f"{swept.best(name):g}",
                points(swept.spread(name)),
            ]
            for name, values in swept.scores.items()
        )
        yield table(
            f"{title}, by NMS threshold", ["", *(f"{each:g}" for each in swept.thresholds), "best", "spread"], lines
        )
