"""The sentences and the table about the score threshold."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from rich.table import Table

from detcheck.data.columns import Indices, Truth
from detcheck.metrics.operating.outcomes import Outcomes
from detcheck.metrics.operating.pair import OperatingPair
from detcheck.metrics.operating.thresholds import general
from detcheck.report.scores import points, table
from detcheck.store.checks import Check, Rule, Verdict
from detcheck.store.results import OperatingResult
from detcheck.text import counted, listing

MOST_IMAGES = 4
MOST_LISTED = 200
HEADERS = ("threshold", "precision", "recall", "F1", "false per image", "per empty image")
Figures = Mapping[str, float | None]


def result_of(pair: OperatingPair, truth: Truth) -> OperatingResult:
    before, now = (point.curve.figures(point.threshold) for point in (pair.before, pair.now))
    slices = {name: (change.before, change.now) for name, change in pair.slices.items()}
    if pair.lost is None or pair.gained is None:
        return OperatingResult(now, before, pair.deployed, slices)
    lost, gained = (_objects(rows[:MOST_LISTED], truth) for rows in (pair.lost, pair.gained))
    return OperatingResult(now, before, pair.deployed, slices, len(pair.lost), len(pair.gained), lost, gained)


def own_result(outcomes: Outcomes | None) -> OperatingResult | None:
    """Return the figures of a pass that has no reference, at its deployed threshold or else at its best."""
    if outcomes is None:
        return None
    threshold = outcomes.curve.best_threshold() if outcomes.deployed is None else general(outcomes.deployed)
    return OperatingResult(outcomes.curve.figures(threshold), deployed=outcomes.deployed is not None)


def explanation(checks: Sequence[Check], pair: OperatingPair, truth: Truth) -> Iterator[str]:
    """Give the evidence at the threshold, for a case that failed."""
    failed = [check for check in checks if check.verdict == Verdict.REGRESSED]
    if overall := [each for each in failed if each.rule == Rule.AT_THRESHOLD and " of " not in each.name]:
        yield _shift(pair, overall[0].budget or 0)
    before, now = (_cells(point.curve.figures(point.threshold)) for point in (pair.before, pair.now))
    moves = [f"{old} -> {new}" if old != new else new for old, new in zip(before, now, strict=True)]
    on_empty = f", and {moves[5]} on those without objects" if pair.now.curve.empty_images else ""
    false = f"false positives per image {moves[4]}{on_empty}"
    yield f"At a score of {moves[0]}: precision {moves[1]}, recall {moves[2]}, {false}."
    for words, rows in (("No longer found", pair.lost), ("Newly found", pair.gained)):
        if rows is not None and len(rows):
            yield f"{words}: {counted(len(rows), 'object')}, most of them in {_by_image(rows, truth)}."


def figures_table(title: str, first: str, rows: Sequence[tuple[str, Figures]], caption: str = "") -> Table:
    return table(title, [first, *HEADERS], ([name, *_cells(figures)] for name, figures in rows), caption)


def _shift(pair: OperatingPair, budget: float) -> str:
    """Say whether another threshold would bring the reference's behaviour back."""
    before, curve = pair.before.tally, pair.now.curve
    threshold = curve.threshold_keeping(before.true + before.false)
    if threshold is not None and 100 * (before.f1 - (f1 := curve.at(threshold).f1)) <= budget:
        return (
            f"The scores have only shifted: a threshold of {threshold:.4g} keeps as many boxes as the reference did, "
            f"with F1 {points(f1)} against its {points(before.f1)}. If that is intended, ship that threshold."
        )
    best = curve.best_threshold()
    return (
        f"The scores have not merely shifted: no threshold keeps the same boxes. F1 is now at most "
        f"{points(curve.at(best).f1)}, at {best:.4g}."
    )


def _cells(figures: Figures) -> list[str]:
    rates = (figures[key] for key in ("false_per_image", "false_per_empty_image"))
    shares = (points(figures[key]) for key in ("precision", "recall", "f1"))
    return [f"{figures['threshold']:.4g}", *shares, *("-" if rate is None else f"{rate:.2f}" for rate in rates)]


def _by_image(rows: Indices, truth: Truth) -> str:
    shown = []
    for image, _ in Counter(truth.image[rows].tolist()).most_common(MOST_IMAGES):
        labels = Counter(truth.label[rows[truth.image[rows] == image]].tolist()).most_common()
        kinds = listing([f"{count} {truth.classes[label]}" for label, count in labels], 3)
        shown.append(f"{truth.images[image].name or truth.images[image].id} ({kinds})")
    return ", ".join(shown)


def _objects(rows: Indices, truth: Truth) -> list[tuple[str, str, list[float]]]:
    images = (truth.images[image] for image in truth.image[rows])
    return [
        (image.name or str(image.id), truth.classes[truth.label[row]], truth.xywh[row].tolist())
        for image, row in zip(images, rows, strict=True)
    ]
