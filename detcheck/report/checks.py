"""A sentence for each check."""

from collections.abc import Iterator, Sequence

from detcheck.metrics.crowds.subsets import SUBSETS
from detcheck.metrics.crowds.sweep import BEFORE_NMS
from detcheck.report.scores import VISIBLE, number, points, signed
from detcheck.store.checks import Check, Rule, Verdict
from detcheck.text import counted, listing
from detcheck.verdict.budgets import Budgets
from detcheck.verdict.checks import ORDER

MOST_NAMED = 5
UNKNOWN = Budgets()  # only a variant's mAP needs more of them than its check holds
# The other rules either have figures, or are explained by whoever knows the circumstances.
FIXED = {
    Rule.TOO_FEW_TRIALS: "too few trials were undisturbed to give a verdict.",
    Rule.NO_DETECTIONS: "this comparison needs the baseline's detections, and their file is missing or damaged.",
    Rule.MASKS_OFF: "the baseline gates masks, but the suite has masks = false.",
    Rule.MASKS_UNGATED: "the masks were not compared, since the baseline has none. --detcheck-save=all records them.",
    Rule.OTHER_OUTLINES: "the baseline was measured with other annotated masks.",
    Rule.MISS_RATES_OFF: "the baseline gates miss rates, but the suite no longer does.",
    Rule.MISS_RATES_UNGATED: "the baseline holds no miss rates of these subsets.",
    Rule.OTHER_SUBSETS: "the baseline's miss rates are of another class, or other visible or ignored boxes.",
    Rule.REFERENCE_FITS: "it ran out of memory, where the reference does not.",
    Rule.ONCE_FITTED: "it ran out of memory, where it once fitted.",
}
BRIEFLY = {
    Rule.DROPPED: "the case is no longer gated.",
    Rule.NEW: "the case is new, and was not compared with the revision.",
    Rule.REVISIONS_DATA: "the case cannot be scored.",
}


def sentences(checks: Sequence[Check], budgets: Budgets = UNKNOWN) -> list[str]:
    """Describe the checks that have something to say, the worst first."""
    notable = [check for check in checks if check.verdict != Verdict.PASS or check.rule == Rule.MASKS_UNGATED]
    notable.sort(key=lambda check: -ORDER.index(check.verdict))
    at_threshold = [check for check in notable if check.rule in (Rule.AT_THRESHOLD, Rule.BOXES)]
    notable = [check for check in notable if check not in at_threshold[MOST_NAMED:]]
    lines = []
    for check in notable:
        if check.rule == Rule.CLASS_AP:
            alike = [each for each in notable if each.rule == check.rule and _kin(each) == _kin(check)]
            lines += [_placed(check, _collapse(alike))] if check is alike[0] else []
        elif text := _text(check, budgets):
            lines.append(_placed(check, text))
        lines += _past_acceptance(check)
    return lines


def sentence(check: Check, budgets: Budgets = UNKNOWN) -> str:
    text = _collapse([check]) if check.rule == Rule.CLASS_AP else _text(check, budgets)
    return _placed(check, text or BRIEFLY.get(check.rule, check.name))


def _placed(check: Check, text: str) -> str:
    if check.parent:
        return f"Against its parent {check.parent}, {text}"
    if check.scored_as_revision:
        return f"With the revision's own data and metric, {text}"
    return text if text.startswith("mAP") else text[0].upper() + text[1:]


def _kin(check: Check) -> tuple[Verdict, bool]:
    return check.verdict, check.name.startswith("mask ")


def _collapse(classes: Sequence[Check]) -> str:
    named = [
        f"{each.subjects[0]} {points(each.before)} -> {points(each.now)} on {each.objects} objects" for each in classes
    ]
    metric = "mask AP" if classes[0].name.startswith("mask ") else "AP"
    lost = f"losing more {metric} than `max_class_drop` and chance allow"
    return f"{counted(len(named), 'class')} collapsed, {lost}: {listing(named, MOST_NAMED)}."


def _past_acceptance(check: Check) -> Iterator[str]:
    if check.accepted_loss is not None and check.verdict == Verdict.REGRESSED and check.loss is not None:
        form = "{:+.1%}" if check.rule in (Rule.TIME, Rule.SPEEDUP, Rule.MEMORY, Rule.SIZE) else "{:.2f} points"
        earlier, now = form.format(check.accepted_loss), form.format(check.loss)
        yield f"The loss in {check.name} that was accepted is {earlier}, but it is now {now}."


def _text(check: Check, budgets: Budgets) -> str | None:
    return FIXED.get(check.rule) or _of_speed(check) or _of_accuracy(check, budgets) or _of_obstacle(check)


def _of_speed(check: Check) -> str | None:
    before, now, loss, budget = (figure or 0 for figure in (check.before, check.now, check.loss, check.budget))
    match check.rule:
        case Rule.TIME:
            statistic, word = "mean" if check.name == "time" else check.name, "slower" if loss > 0 else "faster"
            change = f"{loss:+.1%} ({check.low:+.1%} to {check.high:+.1%})"
            return f"the {statistic} call is {word}: {change}; the budget is {budget:+.1%}."
        case Rule.MEMORY:
            grew = f"grew from {number(before)} to {number(now)} MiB"
            return f"peak {check.subjects[0]} {grew}; the budget is {budget:+.1%}."
        case Rule.SPEEDUP:
            times = f"{number(before)} -> {number(now)} ms"
            return f"its speed-up is {before / now:.2f}x ({times}); the budget is at least {budget:g}x."
        case Rule.SIZE:
            sizes = f"{number(now)} MiB, {now / before:.1%} of its parent's {number(before)}"
            return f"its size is {sizes}; the budget is {100 * budget:g}%."
        case Rule.TOTAL_TIME:
            moved = f"since its anchor of {number(before)} ms, the mean call is {loss:.1%} slower in all"
            return f"{moved}; `{check.subjects[0]}` allows {budget:.1%}."
        case Rule.NO_CONTROL:
            moved = f"the mean call went from {number(before)} to {number(now)} ms"
            return f"{moved}. One side did not time the control workload, so the machine may be the cause."
    return None


def _of_accuracy(check: Check, budgets: Budgets) -> str | None:
    name, before, now = check.name, points(check.before), points(check.now)
    match check.rule:
        case Rule.MAP:
            return _moved(check, budgets)
        case Rule.MAP_OF_OTHER_CLASSES:
            started = listing(check.subjects, MOST_NAMED)
            return f"{_moved(check, budgets)} Left out, since they only now work and would hide that: {started}."
        case Rule.AT_THRESHOLD:
            old, new = check.subjects
            where = f"at a score of {old}" + (f", now {new}," if new != old else "")
            best = ", where the reference's F1 is best," if name == "F1" else ""
            return f"{name} {where}{best} {_moved_by(check)}; the budget is {check.budget:g}."
        case Rule.SLICE:
            return f"on the slice `{check.subjects[0]}`, F1 {_moved_by(check)}; the budget is {check.budget:g}."
        case Rule.FALSE_ALARMS | Rule.COPIES:
            return f"{name} rose from {check.before:,.0f} to {check.now:,.0f}, counting boxes at the score threshold."
        case Rule.BOXES:
            share = f"{check.now:,.0f}, or {check.loss:.1f}% of the reference's {check.before:,.0f}"
            return f"{name}: {share}; the budget is {check.budget:g}%."
        case Rule.SCORE_DRIFT:
            return f"the scores of the same boxes moved by {check.now:+.3f} on average."
        case Rule.SCORE_RANGE:
            return (
                f"the scores now run from {check.low:.4g} to {check.high:.4g}, where they stayed within 0 to 1 before."
            )
        case Rule.MISS_RATE:
            subject, loss = f"the miss rate of `{name}`" if name in SUBSETS else f"`{name}`", check.loss or 0
            interval = "" if check.low is None else f", 95% interval {check.low:+z.2f} to {check.high:+z.2f}"
            moved = f"{'rose' if loss > 0 else 'fell'} from {before} to {now} ({loss:+z.2f} points{interval})"
            return f"{subject} {moved}; the budget is {check.budget:g}."
        case Rule.TOTAL_POINTS:
            moved = f"since its anchor of {before}, {name} is {check.loss:.2f} points worse in all"
            return f"{moved}; `{check.subjects[0]}` allows {check.budget:g}."
        case Rule.MASKS_GONE:
            return f"the model no longer gives masks. They scored {before}."
    return None


def _moved_by(check: Check) -> str:
    before, now = check.before or 0, check.now or 0
    return (
        f"{'rose' if now > before else 'fell'} from {points(before)} to {points(now)} ({signed(now - before)} points)"
    )


def _moved(check: Check, budgets: Budgets) -> str:
    before, now, kept, limit = check.before or 0, check.now or 0, "", f"{check.budget:g}"
    if check.parent:
        drop, share = budgets.max_map_drop_from_parent, budgets.min_map_share_of_parent
        limits = ["" if drop is None else f"a drop of {drop:g}", "" if share is None else f"{100 * share:g}% kept"]
        kept, limit = f", {now / before:.1%} kept", " and ".join(filter(None, limits)) or limit
    if abs(now - before) < VISIBLE:
        return f"{check.name} stayed at {points(now)}; the budget is {limit}."
    moved = f"{'rose' if now > before else 'fell'} from {points(before)} to {points(now)}"
    return f"{check.name} {moved} ({signed(now - before)} points{kept}); the budget is {limit}."


def _of_obstacle(check: Check) -> str | None:
    name, before, now = check.name, points(check.before), points(check.now)
    match check.rule:
        case Rule.PROTOCOL:
            figures = f" Its mAP was {before}, and is now {now}." if name == "mAP" and check.before is not None else ""
            others = (f"{'other' if each.endswith('s') else 'another'} {each}" for each in check.subjects)
            return f"the baseline was measured with {' and '.join(others) or 'other data'}.{figures}"
        case Rule.NEAR_ZERO:
            advice = "" if name == "mAP" else " Check that the masks lie on the original image, or set masks = false."
            return f"{name} is {now}, so near zero that a gate on it could never fail.{advice}"
        case Rule.TOO_FEW_BOXES:
            advice = "Use images with more objects, or a lower threshold: `deploy_threshold` or --threshold."
            return f"{name} finds only {counted(int(check.now or 0), 'box')}, too few to compare. {advice}"
        case Rule.PARENT_NEAR_ZERO:
            return f"nothing can be gated, because the parent's {name} is {before}."
        case Rule.MISSES_EVERYTHING:
            advice = "Check that the boxes are of whole objects, and which class they have."
            return f"the miss rate of `{name}` is {now}, so near 100 that a gate on it could never fail. {advice}"
        case Rule.STRAY_CANDIDATES:
            return (
                f"after NMS at any of `nms_thresholds`, the model's `candidates` score at most {now}, where its "
                f"detections score {before}. They too must be xyxy pixels of the original image."
            )
        case Rule.UNMEASURED:
            return _unmeasured(check)
        case Rule.MEASURED_UNALIKE:
            return f"`{name}` has a budget, but was not measured alike on both sides."
        case Rule.NO_CLASS_LEFT:
            return (
                f"no class is left to compare: the reference finds nothing under the names {listing(check.subjects)}."
            )
        case Rule.PRECISION_IGNORED:
            advice = "A factory of your own gets that key, and has to apply it."
            return f'its detections are the same to the last bit, so precision = "{name}" had no effect. {advice}'
        case Rule.REFERENCE_LIBRARY:
            return (
                f"the revision asks for {check.subjects[0]}, but its model would run on {check.subjects[1]}, so the "
                "upgrade is not compared. Add --detcheck-against-install, or name the revision's environment with "
                "--detcheck-against-python=PATH."
            )
        case Rule.OWN_LIBRARY:
            pin, version = check.subjects
            return f"this change asks for {pin}, but the model ran on {version}. Install the change's libraries first."
    return None


def _unmeasured(check: Check) -> str:
    if check.subjects[0] == "max_crowd_rise":
        early = check.name in BEFORE_NMS
        cause = "the model gives no `candidates` near an object" if early else "the data has no such objects"
        return f"`max_crowd_rise` has a budget for `{check.name}`, but {cause}."
    advice = " Give both a `module` or `size_mib`." if check.name == "size" else ""
    return f"`{check.subjects[0]}` is set, but {check.name} could not be read on both sides.{advice}"
