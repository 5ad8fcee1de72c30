"""The sentences in which a change in accuracy explains itself, in the gate and in `detcheck diff`."""

from collections.abc import Iterator, Mapping, Sequence

from detcheck.data.columns import Reported
from detcheck.errors import DetcheckError
from detcheck.metrics.bootstrap import Shift, plain_shifts
from detcheck.metrics.causes import likely_causes
from detcheck.metrics.changed_images import ImageChange
from detcheck.metrics.comparison import Comparison
from detcheck.metrics.scores import Evaluation, Scores
from detcheck.report.scores import points, signed
from detcheck.text import counted, listing
from detcheck.verdict.accuracy import MIN_BASELINE_MAP, dearest_object

SIZES = {"APs": "small", "APm": "medium", "APl": "large"}
VISIBLE = 5e-5  # the least change that shows in two decimals of a point
MOST_NAMED = 5
UNREPEATABLE_SHARE = 1 / 3  # of the budget


def headline(
    before: Scores, now: Evaluation, budget: float, collapsed: Sequence[str], metric: str = "mAP"
) -> Iterator[str]:
    after = now.scores
    change = after.mAP - before.mAP
    if abs(change) < VISIBLE:
        yield f"{metric} stayed at {points(after.mAP)}; the budget is {budget:g}."
    else:
        yield (
            f"{metric} {'rose' if change > 0 else 'fell'} from {points(before.mAP)} to {points(after.mAP)} "
            f"({signed(change)} points); the budget is {budget:g}."
        )
    if not len(now.matches.detections):
        yield "There are no detections of the data set's classes."
    elif collapsed:
        yield collapse(before, now, collapsed, metric)


def collapse(before: Scores, now: Evaluation, classes: Sequence[str], metric: str) -> str:
    old, new, objects = before.ap_by_class, now.scores.ap_by_class, now.objects_by_class
    named = [f"{name} {points(old[name])} -> {points(new[name])} on {objects[name]} objects" for name in classes]
    return (
        f"{counted(len(named), 'class')} collapsed, which fails whatever {metric} does: {listing(named, MOST_NAMED)}."
    )


def causes(found: Sequence[str]) -> list[str]:
    return [f"Likely cause: {cause}" for cause in found]


def require_signal(run: Evaluation, reported: Reported, consequence: str) -> None:
    """For a run that is about to pass or be saved."""
    if run.scores.mAP >= MIN_BASELINE_MAP:
        return
    advice = "Check the boxes' format and units, and how the labels are numbered."
    if not len(run.matches.detections):
        advice = "There are no detections of the data set's classes."
    raise DetcheckError(
        f"mAP is {points(run.scores.mAP)}, so near zero that a gate on it could never fail. {consequence}\n"
        + (" ".join(causes(likely_causes(run, reported))) or advice)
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


def span(shift: Shift) -> str:
    return "-" if shift.low is None else f"{signed(shift.low)} to {signed(shift.high)}"


def too_small(now: Evaluation, budget: float) -> Iterator[str]:
    cost, name = dearest_object(now.scores, now.objects_by_class)
    if 100 * cost > budget:
        yield (
            f"The data is too small for a budget of {budget:g}: missing one more {name}, of "
            f"{counted(now.objects_by_class[name], 'object')}, can cost {points(cost)} points. Add images, or "
            "raise `max_map_drop` if other hardware is to share this baseline."
        )


def unrepeatable(first: Scores, second: Scores, budget: float) -> Iterator[str]:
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
