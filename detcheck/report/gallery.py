"""An accuracy case's pictures as files."""

from collections import Counter
from pathlib import Path

from detcheck.files import write_output
from detcheck.measure.hardware import slug
from detcheck.report import charts
from detcheck.report.results import AccuracyResult


def save_pictures(result: AccuracyResult, folder: Path) -> None:
    ranks = Counter[str]()
    for picture in result.pictures:
        ranks[picture.kind] += 1
        write_output(
            folder / f"{picture.kind}-{ranks[picture.kind]}-{slug(Path(picture.image).stem)[:60]}.jpg", picture.jpeg
        )
    if result.crowds:
        write_output(folder / "miss-rate.html", charts.page(charts.miss_rate_figure(result.crowds)).encode())
