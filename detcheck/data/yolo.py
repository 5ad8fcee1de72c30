"""The reader for YOLO data: a text file of boxes for each image, and a data.yaml or a list of class names."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import yaml

from detcheck.data.coco_json import decode
from detcheck.data.columns import ImageRecord
from detcheck.data.images import SUFFIXES, upright_size
from detcheck.data.records import Annotations, Box, assemble, parse_numbers, portable, split_folders, visible_files
from detcheck.errors import DetcheckError
from detcheck.files import read_text

YAML = {".yaml", ".yml"}
NAME_LISTS = ("obj.names", "classes.txt", "labels/classes.txt", "_darknet.labels", "*/_darknet.labels")
SETTINGS = ("names", "nc", "path", "download", "kpt_shape", "flip_idx", "channels")
MAX_OVERHANG = 0.5  # of the image: further out, the numbers cannot be fractions of it


class Split(NamedTuple):
    source: Path
    classes: Mapping[int, str]
    entries: Sequence[str]  # folders of images, or lists of them
    bases: Sequence[Path]
    keypoints: bool = False


class _Category(msgspec.Struct):
    id: int
    name: str


class _Notes(msgspec.Struct):
    categories: list[_Category] = []


def splits(folder: Path) -> dict[str, Split]:
    configs = visible_files(folder, YAML, "*")
    usual = [path for path in configs if path.stem in ("data", "dataset")]
    chosen = usual or [path for path in configs if re.search("^names *:", read_text(path), re.MULTILINE)]
    if len(chosen) > 1:
        raise DetcheckError(f"{folder} has both {chosen[0].name} and {chosen[1].name}. Give the one to use.")
    if chosen:
        return configured_splits(chosen[0])
    names = next((path for pattern in NAME_LISTS for path in sorted(folder.glob(pattern))), None)
    return {} if names is None else _listed_splits(folder.absolute(), names)


def configured_splits(path: Path) -> dict[str, Split]:
    try:
        # The base loader keeps every value as text, so that classes named `no` or `010` stay so.
        config = msgspec.convert(yaml.load(read_text(path), yaml.BaseLoader), dict[str, Any])
        names = msgspec.convert(config.get("names"), list[str] | dict[int, str], str_keys=True)
    except (yaml.YAMLError, RecursionError) as error:
        raise DetcheckError(f"{path} is not valid YAML: {error}.") from None
    except (msgspec.ValidationError, UnicodeError) as error:
        raise DetcheckError(f"{path} does not list its classes under `names`: {error}.") from None
    classes = dict(enumerate(names)) if isinstance(names, list) else dict(sorted(names.items()))
    if config.get("nc", str(len(classes))) != str(len(classes)):
        raise DetcheckError(f"{path}: `nc` does not match its {len(classes)} `names`.")
    home = path.absolute().parent
    bases = [home / portable(config["path"]), home] if isinstance(config.get("path"), str) else [home]
    found = {}
    for name, value in config.items():
        entries = [each for each in (value if isinstance(value, list) else [value]) if isinstance(each, str) and each]
        if entries and name not in SETTINGS:
            if "roboflow" in config:  # its ../valid/images means ./valid/images
                entries = [each.removeprefix("../") for each in entries]
            found[name] = Split(path, classes, entries, bases, "kpt_shape" in config)
    if not found:
        raise DetcheckError(f"{path} names no split, such as `val: valid/images`.")
    return found


def read_annotations(split: Split) -> Annotations:
    paths = sorted({path for entry in split.entries for path in _images(split, entry)}, key=Path.as_posix)
    if not paths:
        raise DetcheckError(f"{split.source}: there are no images in {', '.join(split.entries)}.")
    folder = Path(os.path.commonpath([path.parent for path in paths]))
    labels = {number: label for label, number in enumerate(split.classes)}
    stems_differ = len({path.stem for path in paths}) == len(paths)
    images: list[ImageRecord] = []
    boxes: list[Box] = []
    owners: dict[Path, Path] = {}
    for path in paths:
        name, size = path.relative_to(folder).as_posix(), upright_size(str(path))
        if (file := _label_file(path)) is not None:
            if owners.setdefault(file, path) != path:
                raise DetcheckError(f"{file} fits both {owners[file].name} and {path.name}.")
            boxes += _boxes(file, len(images), size, labels, split.keypoints)
        images.append(ImageRecord(path.stem if stems_differ else name, name, size))
    truth = assemble(split.source, images, list(split.classes.values()), list(split.classes), boxes)
    return Annotations(truth, split.source, [folder])


def _listed_splits(folder: Path, names: Path) -> dict[str, Split]:
    """CVAT has a folder obj_SPLIT_data for each split, Label Studio has images/, and LabelImg mixes everything."""
    classes = dict(enumerate(line.strip() for line in read_text(names).rstrip().splitlines()))
    if (notes := folder / "notes.json").is_file():  # Label Studio's numbers need not follow its classes.txt
        classes = {each.id: each.name for each in decode(notes, _Notes, "Label Studio's notes").categories} or classes
    places = {each.name.removeprefix("obj_").removesuffix("_data"): each for each in sorted(folder.glob("obj_*_data"))}
    places = places or split_folders(folder / "images") or split_folders(folder)
    places = places or {folder.name: folder / "images" if (folder / "images").is_dir() else folder}
    return {name: Split(names, classes, [str(place)], [folder]) for name, place in places.items()}


def _images(split: Split, entry: str) -> list[Path]:
    place = _locate(str(split.source), entry, split.bases)
    if place.is_dir():
        return visible_files(place)
    lines = enumerate(read_text(place).splitlines(), start=1)
    return [_locate(f"{place}, line {at}", line, [place.parent, *split.bases]) for at, line in lines if line.strip()]


def _locate(where: str, written: str, bases: Sequence[Path]) -> Path:
    """Exports keep the paths of the machine that made them, so leading folders are dropped until the rest exists."""
    parts = portable(written).parts
    # A bare `images`, or an image's bare name, could be another split's.
    shared_name = parts[-1:] == ("images",) or portable(written).suffix.lower() in SUFFIXES
    for start in range(1 + max(len(parts) - 1 - shared_name, int(parts[:1] == ("..",) and len(parts) == 2))):
        for base in bases:
            if os.path.exists(path := os.path.normpath(base.joinpath(*parts[start:]))):  # noqa: PTH110  (never raises)
                return Path(path)
    raise DetcheckError(f"{where}: {written.strip()[:200]!r} does not exist in {bases[-1]}.")


def _label_file(image: Path) -> Path | None:
    beside = image.with_suffix(".txt")
    parts = list(beside.parts)
    if "images" in parts:
        parts[len(parts) - 1 - parts[::-1].index("images")] = "labels"
    return next((path for path in (Path(*parts), beside) if path.is_file()), None)


def _boxes(path: Path, image: int, size: tuple[int, int], labels: Mapping[int, int], keypoints: bool) -> Iterator[Box]:
    for at, line in enumerate(read_text(path).splitlines(), start=1):
        if not (words := line.split()):
            continue
        where = f"{path}, line {at}"
        number, *values = parse_numbers(where, words[:5] if keypoints else words)
        if not number.is_integer() or int(number) not in labels:
            raise DetcheckError(f"{where}: there is no class {words[0]} among the {len(labels)} names.")
        if len(values) < 4 or len(values) % 2:
            raise DetcheckError(f"{where} has {len(words)} values, not a class and a box, or a class and a polygon.")
        if not all(-MAX_OVERHANG <= each <= 1 + MAX_OVERHANG for each in values):
            raise DetcheckError(f"{where}: the coordinates are not fractions of the image, from 0 to 1.")
        if len(values) == 4:
            x, y, width, height = values
            left, top = x - width / 2, y - height / 2
        else:
            left, top = min(values[::2]), min(values[1::2])
            width, height = max(values[::2]) - left, max(values[1::2]) - top
        if width < 0 or height < 0:
            raise DetcheckError(f"{where} has a negative width or height.")
        yield Box(image, labels[int(number)], (left * size[0], top * size[1], width * size[0], height * size[1]))
