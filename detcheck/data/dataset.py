"""A data set on disk: where its files are, and digests of what they hold."""

import itertools
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path

import numpy as np

from detcheck.data import footage
from detcheck.data.columns import Indices, Truth
from detcheck.data.crowdhuman import is_lines
from detcheck.data.formats import read_annotations
from detcheck.data.images import ImageFile
from detcheck.data.paths import Respeller, portable
from detcheck.data.slices import Records, image_records
from detcheck.data.subset import balanced_subset
from detcheck.errors import DetcheckError, NoAnnotationsError, NoMasksError, UnscorableMasksError
from detcheck.files import digest, read_bytes

SAMPLE = Path(__file__).parent / "sample"


@dataclass(frozen=True)
class Dataset:
    truth: Truth
    files: tuple[ImageFile, ...]
    read_with_masks: Callable[[], Truth]
    image_records: Callable[[], Records] = dict  # all that a COCO file says of each image

    @cached_property
    def outlined(self) -> Truth | None:
        """The truth with its masks, if it has any. They are slow to read, and few models need them."""
        try:
            return self.read_with_masks()
        except NoMasksError:
            return None
        except DetcheckError as error:
            raise UnscorableMasksError(str(error)) from None

    @cached_property
    def rankings(self) -> list[Indices]:
        """Each image's place in the order of ids and then, if that is another order, in the order of names."""
        by_id = np.arange(len(self.files))
        by_name = np.argsort(np.argsort([image.name for image in self.truth.images], kind="stable"))
        return [by_id] if np.array_equal(by_id, by_name) else [by_id, by_name]

    def outlines_digest(self, ranks: Indices) -> str:
        """Digest the annotated masks. `ranks` numbers the images."""
        truth = self.outlined
        assert truth is not None
        assert truth.masks is not None
        rows = zip(ranks[truth.image].tolist(), truth.label.tolist(), truth.masks, strict=True)
        return digest(
            *sorted(f"{image} {truth.classes[label]} {mask['counts']}".encode() for image, label, mask in rows)
        )

    def on_images(self, chosen: Indices) -> "Dataset":
        if len(chosen) == len(self.files):
            return self
        files = tuple(self.files[index] for index in chosen)
        return replace(
            self,
            truth=self.truth.on_images(chosen),
            files=files,
            read_with_masks=lambda: self.read_with_masks().on_images(chosen),
        )

    def content_digests(self, images: Iterable[int]) -> list[str]:
        return [content_digest(self.files[index]) for index in images]

    def with_truth(self, truth: Truth) -> "Dataset":
        """Return the same images under another truth, without digesting them again."""
        other = replace(self, truth=truth)
        vars(other)["image_digests"] = self.image_digests
        return other

    @property
    def unlabelled(self) -> bool:
        return not self.truth.classes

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
        for listed, record in zip(objects, truth.images, strict=True):
            listed += [("absent", truth.classes[label]) for label in record.absent]
            listed += [("incomplete", truth.classes[label]) for label in record.incomplete]
        return [digest(*sorted(ascii(each).encode() for each in listed)) for listed in objects]


def content_digest(file: ImageFile) -> str:
    return file.digest or digest(read_bytes(Path(file.path)))


def open_dataset(
    location: Path, split: str | None = None, images: int | None = None, scratch: Callable[[], Path] | None = None
) -> Dataset:
    """Open labelled data, a folder of images or a video.

    `images` asks for a subset of that many. `scratch` makes a folder for a video's frames.
    """
    if scratch and footage.is_video(location):
        return _unlabelled(footage.read_video(location, images, scratch))
    try:
        truth, source, folders = read_annotations(location, split)
    except NoAnnotationsError as error:
        folder = location / split if split and (location / split).is_dir() else location
        return _unlabelled(footage.read_folder(folder, images, error))
    chosen = np.arange(len(truth.images)) if images is None else balanced_subset(truth, images)
    truth = truth.on_images(chosen)
    if unnamed := [image.id for image in truth.images if not image.name]:
        raise DetcheckError(f"{source}: image {unnamed[0]!r} has no file_name.")
    paths = _locate_images(source, folders, [image.name for image in truth.images])
    files = tuple(ImageFile(path, image.size) for path, image in zip(paths, truth.images, strict=True))
    records = cache(lambda: image_records(source) if source.suffix.lower() == ".json" and not is_lines(source) else {})
    return Dataset(truth, files, lambda: read_annotations(location, split, masks=True).truth.on_images(chosen), records)


def _unlabelled(read: footage.Footage) -> Dataset:
    return Dataset(read.truth, read.files, lambda: read.truth)


def _locate_images(source: Path, folders: Sequence[Path], names: list[str]) -> list[str]:
    # Label Studio and LabelImg write the paths of the machine that they ran on.
    bare = [portable(name).name for name in names]
    spellings = [names, bare] if bare != names and len(set(bare)) == len(set(names)) else [names]
    if all(name.endswith("_leftImg8bit.png") for name in bare):  # Cityscapes has a folder for each city
        spellings.append([f"{name.partition('_')[0]}/{name}" for name in bare])
    searched = [folder for folder in dict.fromkeys(folders) if folder.is_dir()]
    fewest: list[str] | None = None
    for respeller, spelling, folder in itertools.product((None, Respeller()), spellings, searched):
        paths = [str((respeller and respeller.find(folder / name)) or folder / name) for name in spelling]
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
