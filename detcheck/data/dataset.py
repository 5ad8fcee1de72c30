"""A data set on disk: where its files are, and digests of what they hold."""

import itertools
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from detcheck.data.columns import Truth
from detcheck.data.formats import read_annotations
from detcheck.data.images import ImageFile
from detcheck.data.records import portable
from detcheck.data.subset import balanced_subset
from detcheck.errors import DetcheckError
from detcheck.files import digest, read_bytes

SAMPLE = Path(__file__).parent / "sample"


@dataclass(frozen=True)
class Dataset:
    truth: Truth
    files: tuple[ImageFile, ...]

    def content_digests(self, images: Iterable[int]) -> list[str]:
        return [digest(read_bytes(Path(self.files[index].path))) for index in images]

    @cached_property
    def image_digests(self) -> list[str]:
        return self.content_digests(range(len(self.files)))

    @cached_property
    def annotation_digests(self) -> list[str]:
        """One for each image. Ids, the order of records and the file's formatting play no part."""
        truth = self.truth
        objects: list[list[object]] = [[] for _ in self.files]
        columns = (truth.image, truth.label, truth.xywh, truth.area, truth.crowd, truth.difficult)
        for image, label, *rest, difficult in zip(*(column.tolist() for column in columns), strict=True):
            objects[image].append((truth.classes[label], *rest, *["difficult"] * difficult))
        return [digest(*sorted(ascii(each).encode() for each in listed)) for listed in objects]


def open_dataset(location: Path, split: str | None = None, images: int | None = None) -> Dataset:
    """`images` asks for a class-balanced subset of that many."""
    truth, source, folders = read_annotations(location, split)
    if images is not None:
        truth = truth.on_images(balanced_subset(truth, images))
    if unnamed := [image.id for image in truth.images if not image.name]:
        raise DetcheckError(f"{source}: image {unnamed[0]!r} has no file_name.")
    paths = _locate_images(source, folders, [image.name for image in truth.images])
    return Dataset(truth, tuple(ImageFile(path, image.size) for path, image in zip(paths, truth.images, strict=True)))


def _locate_images(source: Path, folders: Sequence[Path], names: list[str]) -> list[str]:
    # Label Studio and LabelImg write the paths of the machine that they ran on.
    bare = [portable(name).name for name in names]
    spellings = [names, bare] if bare != names and len(set(bare)) == len(set(names)) else [names]
    searched = [folder for folder in dict.fromkeys(folders) if folder.is_dir()]
    fewest: list[str] | None = None
    for spelling, folder in itertools.product(spellings, searched):
        paths = [str(folder / name) for name in spelling]
        absent = list(itertools.filterfalse(os.path.isfile, paths))
        if not absent:
            return paths
        fewest = absent if fewest is None or len(absent) < len(fewest) else fewest
    if fewest is None or len(fewest) == len(names):
        places = ", ".join(map(str, searched))
        raise DetcheckError(f"The images of {source} are missing: {names[0]} is in none of {places}.")
    raise DetcheckError(
        f"The image {fewest[0]} is missing ({len(fewest)} of the {len(names)} that {source.name} lists)."
    )
