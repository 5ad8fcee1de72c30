"""The reader for Pascal VOC's XML files."""

from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from detcheck.data.columns import ImageRecord
from detcheck.data.images import SUFFIXES
from detcheck.data.records import (
    Annotations,
    Box,
    assemble,
    image_record,
    is_split,
    parse_numbers,
    portable,
    split_folders,
    visible_files,
)
from detcheck.errors import DetcheckError
from detcheck.files import read_bytes, read_text

XML = {".xml"}
XML_FOLDERS = ("Annotations", "annotations", "labels")
IMAGE_FOLDERS = ("JPEGImages", "images", "Images")
CORNERS = ("xmin", "ymin", "xmax", "ymax")


class Split(NamedTuple):
    folder: Path  # of the XML files
    members: Path | None = None  # a list of the images that belong to it


class _Object(NamedTuple):
    name: str
    xywh: tuple[float, float, float, float]
    difficult: bool


def splits(root: Path) -> dict[str, Split]:
    inside = (root / name for name in XML_FOLDERS)
    folder = next((each for each in inside if visible_files(each, XML)), None)
    if folder is None:
        if visible_files(root, XML, "*"):
            return {root.absolute().name: Split(root)}
        return {path.parent.name: Split(path.parent) for path in visible_files(root, XML, "*/*")}
    lists = {path.stem: path for path in visible_files(root / "ImageSets" / "Main", {".txt"}, "*")}
    # The development kit adds a list for each class, such as cat_val.txt.
    whole = {
        name: Split(folder, path)
        for name, path in lists.items()
        if name.rpartition("_")[2] not in lists.keys() - {name}
    }
    return whole or {name: Split(each) for name, each in (split_folders(folder) or {folder.name: folder}).items()}


def read_annotations(split: Split) -> Annotations:
    folder = split.folder.absolute()
    files = {_key(path, folder): path for path in visible_files(folder, XML)}
    bases = [base / name for base in (folder.parent, folder) for name in IMAGE_FOLDERS]
    bases += [folder.parent.parent / name for name in IMAGE_FOLDERS if is_split(folder.name)]
    candidates = [folder, *(each / folder.name for each in bases), *bases, folder.parent / "images" / "default"]
    pictures = {each: {_key(path, each): path.suffix for path in visible_files(each)} for each in candidates}
    image_folder = max(candidates, key=lambda each: len(pictures[each].keys() & files.keys()))
    suffixes = pictures[image_folder]
    # An image without objects gets no file, but in a folder that several splits share it may be another's.
    own_folder = image_folder.name == folder.name or not is_split(folder.name)
    keys = files.keys() | suffixes.keys() if own_folder and files.keys() <= suffixes.keys() else files
    images, objects = [], []
    for key in sorted(keys) if split.members is None else _members(split.members):
        if key in files:
            image, listed = _read_file(files[key], key, suffixes.get(key))
        elif key in suffixes:
            image, listed = ImageRecord(key, key + suffixes[key], None), []
        else:
            raise DetcheckError(f"{split.members} lists {key!r}, which has no file in {split.folder}.")
        images.append(image)
        objects.append(listed)
    labels = {name: label for label, name in enumerate(sorted({each.name for listed in objects for each in listed}))}
    boxes = [
        Box(at, labels[each.name], each.xywh, each.difficult) for at, listed in enumerate(objects) for each in listed
    ]
    truth = assemble(split.folder, images, list(labels), list(labels), boxes)
    return Annotations(truth, split.folder, [image_folder, *candidates])


def _key(path: Path, folder: Path) -> str:
    return path.relative_to(folder).with_suffix("").as_posix()


def _members(path: Path) -> list[str]:
    written = (portable(line) for line in read_text(path).splitlines() if line.strip())
    return sorted({str(each.with_suffix("") if each.suffix.lower() in SUFFIXES else each) for each in written})


def _read_file(path: Path, key: str, suffix: str | None) -> tuple[ImageRecord, list[_Object]]:
    try:
        root = ElementTree.fromstring(read_bytes(path))
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise DetcheckError(f"{path} is not valid XML: {error}.") from None
    if root.tag != "annotation":
        raise DetcheckError(f"{path} is not a Pascal VOC file: it starts with <{root.tag}>, not <annotation>.")
    size = parse_numbers(f"{path}, <size>", [_text(root, f"size/{side}") or "0" for side in ("width", "height")])
    # Files get renamed in pairs, which leaves <filename> stale, so an image with the file's own name comes first.
    written = portable(_text(root, "filename"))
    name = key + suffix if suffix else str(portable(key).with_name(written.name)) if written.name else key
    objects = [_read_object(f"{path}, object {at}", each) for at, each in enumerate(root.findall("object"), start=1)]
    return image_record(path, key, name, *size), objects


def _read_object(where: str, element: ElementTree.Element) -> _Object:
    tags = {tag: _text(element, tag) for tag in ("name", *(f"bndbox/{corner}" for corner in CORNERS))}
    if missing := [tag for tag, text in tags.items() if not text]:
        raise DetcheckError(f"{where} has no <{missing[0]}>.")
    name, *corners = tags.values()
    left, top, right, bottom = parse_numbers(where, corners)
    if right < left or bottom < top:
        raise DetcheckError(f"{where} has a negative width or height.")
    return _Object(
        name, (left, top, right - left, bottom - top), _text(element, "difficult").lower() in ("1", "1.0", "true")
    )


def _text(element: ElementTree.Element, tag: str) -> str:
    return element.findtext(tag, "").strip()
