"""A data set on disk: where its files are, and digests of what they hold."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from detcheck.data.coco import read_truth
from detcheck.data.columns import Truth
from detcheck.data.images import ImageFile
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
        columns = (truth.image, truth.label, truth.xywh, truth.area, truth.crowd)
        for image, label, *rest in zip(*(column.tolist() for column in columns), strict=True):
            objects[image].append((truth.classes[label], *rest))
        return [digest(*sorted(ascii(each).encode() for each in listed)) for listed in objects]


def open_dataset(location: Path, split: str | None = None) -> Dataset:
    annotations = find_annotations(location, split)
    truth = read_truth(annotations)
    if unnamed := [image.id for image in truth.images if not image.name]:
        raise DetcheckError(f"{annotations}: image {unnamed[0]!r} has no file_name.")
    folder = _image_folder(annotations, [image.name for image in truth.images])
    return Dataset(truth, tuple(ImageFile(str(folder / image.name), image.size) for image in truth.images))


def find_annotations(location: Path, split: str | None = None) -> Path:
    """A file stands for itself. In a folder, take the split asked for, the only one, or the validation one."""
    if not location.is_dir():
        return location
    patterns = ("annotations/instances_*.json", "*/_annotations.coco.json", "annotations/*.json", "*.json")
    found = next((paths for pattern in patterns if (paths := sorted(location.glob(pattern)))), [])
    splits = {_split_name(path): path for path in found if not path.name.startswith(".")}
    if not splits:
        raise DetcheckError(f"{location} holds no COCO annotations, such as annotations/instances_val2017.json.")
    if split is not None:
        chosen = [name for name in splits if name == split]
    else:
        chosen = [name for name in splits if len(splits) == 1 or name.startswith("val")]
    if len(chosen) != 1:
        problem = f"has no split {split!r}" if split else "has several splits"
        raise DetcheckError(f"{location} {problem}. Set `split` to one of: {', '.join(splits)}.")
    return splits[chosen[0]]


def _split_name(annotations: Path) -> str:
    if annotations.name == "_annotations.coco.json":
        return annotations.parent.name
    return annotations.stem.removeprefix("instances_")


def _image_folder(annotations: Path, names: list[str]) -> Path:
    split = _split_name(annotations)
    candidates = [
        base / folder
        for base in (annotations.parent, annotations.parent.parent)
        for folder in (split, f"images/{split}", "images", ".")
        if (base / folder).is_dir()
    ]
    absent: dict[Path, list[str]] = {}
    for folder in candidates:
        absent[folder] = [name for name in names if not (folder / name).is_file()]
        if not absent[folder]:
            return folder
    closest = min(absent, key=lambda folder: len(absent[folder]))
    if len(absent[closest]) == len(names):
        searched = ", ".join(map(str, candidates))
        raise DetcheckError(f"The images of {annotations} are missing: {names[0]} is in none of {searched}.")
    raise DetcheckError(
        f"The image {closest / absent[closest][0]} is missing "
        f"({len(absent[closest])} of the {len(names)} that {annotations.name} lists)."
    )
