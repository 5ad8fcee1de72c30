"""Making a variant's ONNX graphs, and choosing the images that calibrate them."""

import dataclasses
import itertools
import tempfile
from pathlib import Path

import numpy as np

from detcheck.data.dataset import Dataset, content_digest
from detcheck.data.images import SUFFIXES, ImageFile
from detcheck.data.paths import visible_files
from detcheck.errors import DetcheckError
from detcheck.files import digest, read_bytes
from detcheck.measure.processes import Servers
from detcheck.measure.side import Side
from detcheck.measure.worker.service import Service
from detcheck.models.spec import Conversion
from detcheck.suite import Model

MOST_HELD_OUT = 1 / 4  # of the scored images


def converted(side: Side, dataset: Dataset, scratch: Path, servers: Servers) -> Side:
    """Graphs are made anew in each run: a kept one could be of other code or weights than those under test."""
    model, settings = side.model, side.model.settings
    if not (settings.export or model.quantised):
        return side
    exports = scratch / digest(repr((side.spec, side.python, side.root, settings.build)).encode())
    exports.mkdir(exist_ok=True)
    plan = Conversion(str(exports))
    if model.quantised:
        percentile = settings.calibration_percentile if settings.calibration == "percentile" else None
        plan = Conversion(str(exports), tempfile.mkdtemp(dir=scratch), calibration_images(model, dataset), percentile)
    side = dataclasses.replace(side, conversion=plan)
    with side.server(servers).worker(settings.hang_timeout) as worker:
        worker.ask(Service.convert, side.spec, [dataset.files[0], dataset.files[-1]], side.device.kind)
    return side


def calibration_images(model: Model, dataset: Dataset) -> tuple[ImageFile, ...]:
    """From `calibration_data`, or else from the data set. Names and paths play no part in the latter."""
    count, written = model.settings.calibration_images, model.settings.calibration_data
    if written is None:
        files = dict(zip(dataset.image_digests, dataset.files, strict=True))
        if not (most := int(MOST_HELD_OUT * len(files))):
            raise DetcheckError("The data has too few images to calibrate on some. Set `calibration_data`.")
        return tuple(files[each] for each in sorted(files)[: min(count, most)])
    folder, scored = model.path(written), set(dataset.image_digests)
    shuffled = sorted(visible_files(folder, SUFFIXES), key=lambda path: digest(path.name.encode(errors="replace")))
    apart = (ImageFile(str(path), None) for path in shuffled if digest(read_bytes(path)) not in scored)
    if not (chosen := tuple(itertools.islice(apart, count))):
        problem = "holds only images that are scored" if shuffled else "is no folder of images"
        raise DetcheckError(f"`calibration_data`, {folder}, {problem}.")
    return chosen


def scored_images(dataset: Dataset, sides: list[Side]) -> np.typing.NDArray[np.int64]:
    """Those that calibrated no side, under any name."""
    used = {content_digest(file) for side in sides if side.conversion for file in side.conversion.calibration}
    return (
        np.flatnonzero([each not in used for each in dataset.image_digests]) if used else np.arange(len(dataset.files))
    )
