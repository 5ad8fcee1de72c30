"""The sentences in which a change in accuracy explains itself, in the gate and in `detcheck diff`."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from detcheck.diagnose.accuracy import Diagnosis, Scored, failed_at_threshold, regressed
from detcheck.diagnose.mistakes import SUSPICIOUS_MAP, likely_causes
from detcheck.measure.accuracy import AccuracyPass
from detcheck.metrics.bootstrap import Shift, plain_shifts
from detcheck.metrics.changed_images import ImageChange
from detcheck.metrics.comparison import Comparison
from detcheck.metrics.operating.pair import OperatingPair
from detcheck.metrics.scores import Evaluation, Scores, dearest_object
from detcheck.report import crowds, operating
from detcheck.report.checks import MOST_NAMED, sentence, sentences
from detcheck.report.scores import VISIBLE, causes, points, span
from detcheck.store.baselines import AccuracyBaseline
from detcheck.store.checks import Check, Rule, Verdict
from detcheck.store.results import CrowdResult
from detcheck.text import counted, listing
from detcheck.verdict.budgets import Budgets
from detcheck.verdict.reference import Reference

SIZES = {"APs": "small", "APm": "medium", "APl": "large"}
UNREPEATABLE_SHARE = 1 / 3  # of the budget


def explain(
    checks: Sequence[Check],
    reference: Reference[AccuracyBaseline],
    before: Scored | None,
    now: Scored,
    diagnosis: Diagnosis,
    crowd_result: CrowdResult | None,
    at_threshold: OperatingPair | None,
) -> Iterator[str]:
    """Say what the checks found, and then the evidence for what failed."""
    yield from sentences(checks, reference.budgets)
    yield from causes_of(checks, now.boxes, diagnosis)
    if (theirs := reference.measurement) is None:
        return
    if regressed(checks, masks=False):
        yield from held_map(checks, reference.budgets)
        yield from details(theirs.as_scores(), now.boxes.scores, diagnosis.boxes)
    if at_threshold and (regressed(checks, masks=False) or failed_at_threshold(checks)):
        yield from () if regressed(checks, masks=False) else held_map(checks, reference.budgets)
        yield from operating.explanation(checks, at_threshold, now.boxes.matches.truth)
    if regressed(checks, masks=True) and theirs.masks and now.masks:
        yield from (f"  {line}" for line in details(theirs.masks.as_scores(), now.masks.scores, diagnosis.masks))
    if crowd_result and now.crowds:
        yield from crowds.explanation(checks, crowd_result, now.crowds, before.crowds if before else None)


def held_map(checks: Sequence[Check], budgets: Budgets) -> Iterator[str]:
    """Give mAP's change where it is within its budget, and so has no sentence of its own."""
    held = (check for check in checks if (check.rule, check.name, check.verdict) == (Rule.MAP, "mAP", Verdict.PASS))
    return (sentence(check, budgets) for check in held)


def causes_of(checks: Sequence[Check], now: Evaluation, diagnosis: Diagnosis) -> list[str]:
    near_zero = any((check.rule, check.name) == (Rule.NEAR_ZERO, "mAP") for check in checks)
    if near_zero and not len(now.matches.detections):
        return ["There are no detections of the data set's classes."]
    if near_zero and not diagnosis.causes:
        return ["Check the boxes' format and units, and how the labels are numbered."]
    return causes(diagnosis.causes)


def coverage(run: AccuracyPass, held_out: int) -> Iterator[str]:
    """Say which classes, masks and images were not scored."""
    if run.classes.data_only:
        yield f"These classes score zero, because the model lacks them: {listing(run.classes.data_only, most=20)}."
        yield from run.classes.suggestion.splitlines()
    if run.classes.model_only:
        classes, detections = counted(len(run.classes.model_only), "class"), counted(run.reported.left_out, "detection")
        yield f"Left out, because the data set lacks them: {classes} of the model, with {detections}."
    if run.gave_masks and run.masks is None:
        yield "Its masks were not scored, because the annotations have none."
    if held_out:
        yield f"Not scored: {counted(held_out, 'image')} that calibrated INT8. Set `calibration_data` to score all."


def notes_on_saving(now: Scored, again: Scores, budgets: Budgets) -> Iterator[str]:
    """Warn of what makes a budget unsafe. `again` is the score of a second run."""
    yield from _too_small(now.boxes, budgets.max_map_drop or 0)
    yield from _unrepeatable(now.boxes.scores, again, budgets.max_map_drop or 0)
    if now.crowds:
        yield from crowds.weak_gates(now.crowds, budgets.crowds[0])
    if now.boxes.scores.mAP < SUSPICIOUS_MAP and now.reported:
        yield from causes(likely_causes(now.boxes, now.reported))


def saved_alone(recorder: str, shared: Path, own: Path) -> str:
    return (
        f"Saved for this hardware alone: the shared baseline is {recorder}'s. "
        f"To replace that one, delete {shared} and {own.name}, and save again."
    )


def details(before: Scores, after: Scores, comparison: Comparison | None) -> Iterator[str]:
    """Without a comparison, which needs the earlier detections, only the scores can speak."""
    if comparison is None:
        sizes, classes = (
            plain_shifts(before.summary, after.summary),
            plain_shifts(before.ap_by_class, after.ap_by_class),
        )
    else:
        sizes, classes = comparison.summary, comparison.ap_by_class
        yield f"On other images of this kind the change would be {span(sizes['mAP'])} points (95% interval)."
    named_sizes = {name: sizes[key] for key, name in SIZES.items() if key in sizes}
    if moved := _moved(named_sizes, -1) + _moved(named_sizes, 1):
        yield f"Sizes that moved: {', '.join(moved)}."
    for word, sign in (("fell", -1), ("rose", 1)):
        if moved := _moved(classes, sign):
            yield f"Classes that {word} most: {listing(moved, MOST_NAMED)}."
    if comparison is None:
        return
    errors = sorted(comparison.errors.items(), key=lambda each: -each[1].growth)
    lost = (f"{kind} {points(each.before.ap_lost)} -> {points(each.after.ap_lost)}" for kind, each in errors)
    if any(max(each.before.ap_lost, each.after.ap_lost) >= VISIBLE for _, each in errors):
        yield f"AP lost to each kind of error, at IoU {comparison.error_iou:g}: {', '.join(lost)}."
    if comparison.changed_images:
        yield "Images that changed most:"
        yield from map(_image, comparison.changed_images[:MOST_NAMED])


def _too_small(now: Evaluation, budget: float) -> Iterator[str]:
    cost, name = dearest_object(now.scores, now.objects_by_class)
    if 100 * cost > budget:
        yield (
            f"The data is too small for a budget of {budget:g}: missing one more {name}, of "
            f"{counted(now.objects_by_class[name], 'object')}, can cost {points(cost)} points. Add images, or "
            "raise `max_map_drop` if other hardware is to share this baseline."
        )


def _unrepeatable(first: Scores, second: Scores, budget: float) -> Iterator[str]:
    if 100 * abs(second.mAP - first.mAP) > UNREPEATABLE_SHARE * budget:
        yield (
            f"The model is too unrepeatable for a budget of {budget:g}: it scored {points(first.mAP)} and then "
            f"{points(second.mAP)}. Make it deterministic, or raise `max_map_drop`."
        )


def _moved(shifts: Mapping[str, Shift], sign: int) -> list[str]:
    """Those whose interval excludes zero come first, since a rare class swings widely on one object."""
    moved = {name: each for name, each in shifts.items() if sign * (each.delta or 0) >= VISIBLE}
    ordered = sorted(moved.items(), key=lambda each: (not each[1].is_clear, -abs(each[1].delta or 0)))
    return [
        f"{name} {points(each.before)} -> {points(each.after)}" + ("" if each.low is None else f" ({span(each)})")
        for name, each in ordered
    ]


def _image(change: ImageChange) -> str:
    counts = {"lost": change.lost, "new": change.new, "relabelled": change.relabelled, "moved": change.moved}
    boxes = ", ".join(f"{count} {kind}" for kind, count in counts.items() if count) or "the same confident boxes"
    found = f"found {change.found_before} -> {change.found_after} of {counted(change.objects, 'object')}"
    return f"  {change.image}: {boxes}; {found}"
