"""The sentences, table and pictures of a comparison without labels."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

from rich.table import Table

from detcheck.data.images import ImageFile
from detcheck.metrics.agreement import Agreement, Boxes, Counts
from detcheck.report.pictures import EACH_KIND, NEW, OLD, Layer, draw
from detcheck.report.scores import table
from detcheck.store.results import Picture
from detcheck.text import listing

MOST_NAMED = 5
HEADERS = ("threshold", "reference's boxes", "kept", "lost", "relabelled", "moved", "new", "score drift")


def details(agreement: Agreement) -> Iterator[str]:
    whole = agreement.whole
    yield (
        f"Of the reference's {whole.boxes:,} boxes at a score of {agreement.thresholds[0]:g}, {whole.kept:,} are kept: "
        f"{_changes(whole) or 'none changed'}. Their scores moved by {agreement.score_drift:+z.3f} on average."
    )
    classes = sorted(agreement.by_class.items(), key=lambda each: each[1].kept - each[1].boxes - each[1].new)
    if changed := [f"{name} ({_changes(counts)})" for name, counts in classes if _changes(counts)]:
        yield f"Classes that changed most: {listing(changed, MOST_NAMED)}."
    if agreement.changed_images:
        yield "Images that changed most:"
        for name, counts in islice(agreement.changed_images.items(), MOST_NAMED):
            yield f"  {name}: {_changes(counts)}; the reference has {counts.boxes}"


def agreement_table(rows: Sequence[tuple[str, Agreement]]) -> Table:
    cells = (
        [
            name,
            f"{each.thresholds[1]:g}",
            *(f"{getattr(each.whole, key):,}" for key in ("boxes", "kept", "lost", "relabelled", "moved", "new")),
            f"{each.score_drift:+z.3f}",
        ]
        for name, each in rows
    )
    return table("Agreement with the reference, without labels", ["case", *HEADERS], cells)


def pictures(
    agreement: Agreement, before: Boxes, now: Boxes, files: Mapping[str, tuple[int, ImageFile]]
) -> Iterator[Picture]:
    """Draw the images that changed most. `files` gives each name's position and file."""
    sides = {"Before (yellow)": (before.confident, OLD), "Now (blue)": (now.confident, NEW)}
    for name in islice(agreement.changed_images, EACH_KIND):
        image, file = files[name]
        panels = {side: [Layer(found.xywh[found.image == image], colour)] for side, (found, colour) in sides.items()}
        yield Picture("changed", name, draw(file, panels))


def _changes(counts: Counts) -> str:
    kinds = {"lost": counts.lost, "relabelled": counts.relabelled, "moved": counts.moved, "new": counts.new}
    return ", ".join(f"{count:,} {kind}" for kind, count in kinds.items() if count)
