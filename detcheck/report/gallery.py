"""An accuracy case's pictures, and their files."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from detcheck.data.dataset import Dataset
from detcheck.diagnose.accuracy import Scored
from detcheck.files import write_output
from detcheck.measure.candidates import Candidates
from detcheck.measure.hardware import slug
from detcheck.metrics.comparison import Comparison
from detcheck.metrics.operating.pair import OperatingPair
from detcheck.report import charts
from detcheck.report.change_pictures import change_pictures, flip_pictures
from detcheck.report.crowd_pictures import crowd_pictures
from detcheck.store.results import AccuracyResult, Picture


def pictures(
    before: Scored | None,
    compared: Scored,
    comparison: Comparison | None,
    flips: OperatingPair | None,
    now: Scored,
    dataset: Dataset,
    candidates: Candidates | None,
) -> Iterator[Picture]:
    """Draw the images that changed most, the objects that were lost or gained, and the crowds.

    `compared` may cover fewer images than `now`.
    """
    if before and (comparison or flips):
        by_record = dict(zip(dataset.truth.images, dataset.files, strict=True))
        files = [by_record[image] for image in compared.boxes.matches.truth.images]
        if comparison:
            yield from change_pictures(before.boxes.matches, compared.boxes.matches, comparison.changed_images, files)
        if flips and before.outcomes and compared.outcomes:
            yield from flip_pictures(before.outcomes, compared.outcomes, flips, files)
    if now.crowds:
        yield from crowd_pictures(now.crowds, dataset.files, candidates.best if candidates else None)


def save_pictures(result: AccuracyResult, folder: Path) -> None:
    ranks = Counter[str]()
    if result.pictures:  # they are copies of the data set's images
        write_output(folder / ".gitignore", b"*\n")
    for picture in result.pictures:
        ranks[picture.kind] += 1
        write_output(
            folder / f"{picture.kind}-{ranks[picture.kind]}-{slug(Path(picture.image).stem)[:60]}.jpg", picture.jpeg
        )
    if result.crowds:
        write_output(folder / "miss-rate.html", charts.page(charts.miss_rate_figure(result.crowds)).encode())
