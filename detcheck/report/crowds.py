"""Miss rates and errors as people read them, in the gate and in the commands."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from rich.table import Table

from detcheck.errors import DetcheckError
from detcheck.metrics.bootstrap import Shift
from detcheck.metrics.crowds.scores import CrowdRun
from detcheck.metrics.crowds.subsets import SUBSETS
from detcheck.metrics.crowds.sweep import Sensitivity
from detcheck.report.accuracy import VISIBLE, span
from detcheck.report.scores import points, signed, table
from detcheck.verdict.crowds import MAX_BASELINE_MISS_RATE, CrowdJudgement

UNITS = "Lower is better. missed_ is in % of its objects, false_ in 100 images, and rep_ in hundredths."


@dataclass(frozen=True)
class CrowdResult:
    name: str  # of the class
    scores: dict[str, float | None]
    counts: dict[str, tuple[int, int]]  # errors, and the objects or images that they are out of
    objects: dict[str, int]
    curves: dict[str, list[float]]
    shifts: dict[str, Shift]
    baseline_curves: dict[str, list[float]]
    sensitivity: Sensitivity | None = None

    @classmethod
    def of(
        cls, run: CrowdRun, shifts: Mapping[str, Shift] | None = None, before: CrowdRun | None = None
    ) -> "CrowdResult":
        earlier = before.curves if before else {}
        return cls(run.scenes.name, run.scores, run.counts, run.objects, run.curves, dict(shifts or {}), earlier)


def headline(judgement: CrowdJudgement, shifts: Mapping[str, Shift]) -> Iterator[str]:
    for name, budget in judgement.budgets.items():
        shift, subject = shifts[name], f"The miss rate of `{name}`" if name in SUBSETS else f"`{name}`"
        interval = "" if shift.low is None else f", 95% interval {span(shift)}"
        yield (
            f"{subject} {'rose' if (shift.delta or 0) > 0 else 'fell'} from {points(shift.before)} to "
            f"{points(shift.after)} ({signed(shift.delta)} points{interval}); the budget is {budget:g}."
        )


def explanation(result: CrowdResult) -> Iterator[str]:
    """Of a regression."""
    counted = {
        name: (round((shift.before or 0) * out_of), errors, out_of)
        for name, (errors, out_of) in result.counts.items()
        if out_of and (shift := result.shifts.get(name))
    }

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
    if (swept := result.sensitivity) is not None:
        name = list(swept.scores)[-1]
        if (lowest := min(swept.scores[name])) < (result.scores[name] or 0) - VISIBLE:
            there = f"at a threshold of {swept.best(name):g}, the same candidates give `{name}` {points(lowest)}"
            yield f"NMS has a part in it: {there}."


def require_signal(run: CrowdRun, consequence: str) -> None:
    name = run.scenes.headlines[0]
    if (run.scores[name] or 0) > MAX_BASELINE_MISS_RATE:
        raise DetcheckError(
            f"The miss rate of `{name}` is {points(run.scores[name])}, so near 100 that a gate on it could never fail. "
            f"{consequence}\nCheck that the boxes are of whole objects, and which class they have."
        )


def crowd_tables(title: str, result: CrowdResult) -> Iterator[Table]:
    rows = []
    for name, value in result.scores.items():
        if value is not None:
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
