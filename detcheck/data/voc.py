"""The reader for Pascal VOC's XML files."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from detcheck.data import cvat
from detcheck.data.classes import plain
from detcheck.data.columns import ImageRecord
from detcheck.data.images import SUFFIXES
from detcheck.data.paths import folded, image_files, is_split, portable, split_folders, visible_files
from detcheck.data.records import Annotations, Box, assemble, image_record
from detcheck.data.voc_xml import Described, read_file
from detcheck.errors import DetcheckError
from detcheck.files import read_text
from detcheck.text import counted

XML = {".xml"}
XML_FOLDERS = ("Annotations", "annotations", "labels")
IMAGE_FOLDERS = ("JPEGImages", "images", "Images")


class Split(NamedTuple):
    folder: Path  # of the XML files
    members: Path | None = None  # a list of the images that belong to it


class _Names:
    """The files in a folder, by their paths without the suffix."""

    def __init__(self, folder: Path, paths: Iterable[Path]) -> None:
        self.keys = {path.relative_to(folder).as_posix(): _key(path.relative_to(folder).as_posix()) for path in paths}
        self.alike: dict[str, list[str]] = {}
        for name, key in self.keys.items():
            self.alike.setdefault(folded(key), []).append(name)

    def find(self, key: str) -> list[str]:
        """Return the files of that name or, failing that, of that name in another letter case or Unicode form."""
        alike = self.alike.get(folded(key), [])
        return [name for name in alike if self.keys[name] == key] or alike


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
    files, candidates = _Names(folder, visible_files(folder, XML)), _image_folders(folder)
    listed = {each: _Names(each, visible_files(each, SUFFIXES)) for each in candidates}
    image_folder = max(
        candidates, key=lambda each: (len(listed[each].alike.keys() & files.alike.keys()), bool(listed[each].keys))
    )
    pictures = listed[image_folder]
    keys = sorted(set(files.keys.values())) if split.members is None else _members(split.members)
    entries = {key: _entry(split, key, files, pictures) for key in keys}
    # An image without objects gets no file, but in a folder that several splits share it may be another's.
    whole_folder = split.members is None and (image_folder.name == folder.name or not is_split(folder.name))
    if whole_folder:
        image_files(image_folder)  # refuses those that cannot be decoded
    bare, copies = _unclaimed(split, entries, pictures)
    if whole_folder:
        entries |= {key: (ImageRecord(key, name, None), None) for key, name in bare.items()}
    images, described = zip(*(entries[key] for key in sorted(entries)), strict=True) if entries else ((), ())
    objects = [(at, each) for at, file in enumerate(described) if file for each in file.objects]
    spellings = _spellings([each.name for _, each in objects])
    labels = {name: label for label, name in enumerate(sorted(set(spellings.values())))}
    boxes = [Box(at, labels[spellings[each.name]], each.xywh, each.difficult) for at, each in objects]
    truth = assemble(split.folder, images, list(labels), list(labels), boxes, lambda row: objects[row][1].where)
    empty = [image.name for image, file in entries.values() if file is None]
    notes = *_notes(spellings, empty, copies), *cvat.notes([each.where for _, each in objects if each.rotated])
    return Annotations(replace(truth, notes=notes), split.folder, [image_folder, *candidates])


def _image_folders(folder: Path) -> list[Path]:
    bases = [base / name for base in (folder.parent, folder) for name in IMAGE_FOLDERS]
    bases += [folder.parent.parent / name for name in IMAGE_FOLDERS if is_split(folder.name)]
    return [folder, *(each / folder.name for each in bases), *bases, folder.parent / "images" / "default"]


def _key(name: str) -> str:
    return name.rpartition(".")[0]


def _members(path: Path) -> list[str]:
    written = (portable(line) for line in read_text(path).splitlines() if line.strip())
    return sorted({str(each.with_suffix("") if each.suffix.lower() in SUFFIXES else each) for each in written})


def _entry(split: Split, key: str, files: _Names, pictures: _Names) -> tuple[ImageRecord, Described | None]:
    """Return an image of the split, and what its XML file says if it has one."""
    own, names = files.find(key), pictures.find(key)
    if len(own) > 1:
        raise DetcheckError(f"{split.folder} has both {own[0]} and {own[1]} for one image.")
    if not own and not names:
        raise DetcheckError(f"{split.members} lists {key!r}, which has no file in {split.folder}.")
    file = read_file(split.folder / own[0]) if own else None
    stated = str(portable(key).with_name(file.filename)) if file and file.filename else key
    # Files get renamed in pairs, which leaves <filename> stale, so an image with the file's own name comes first.
    names = names or pictures.find(_key(stated)) or [stated]
    names = [name for name in names if folded(name) == folded(stated)] or names
    if len(names) > 1:
        raise DetcheckError(f"{split.folder / own[0] if own else split.members} fits both {names[0]} and {names[1]}.")
    return image_record(split.folder / own[0], key, names[0], *file.size) if file else ImageRecord(
        key, names[0], None
    ), file


def _unclaimed(
    split: Split, entries: Mapping[str, tuple[ImageRecord, object]], pictures: _Names
) -> tuple[dict[str, str], list[str]]:
    """Return the images that no entry names, by key, and apart from them the copies in a second format."""
    owners: dict[str, str] = {}
    for key, (image, _) in entries.items():
        if owners.setdefault(image.name, key) != key and image.name in pictures.keys:
            raise DetcheckError(f"{split.folder}: both {owners[image.name]} and {key} describe the image {image.name}.")
    claimed, bare, copies = {_key(name) for name in owners}, dict[str, str](), []
    for name, key in pictures.keys.items():
        if name not in owners and (key in claimed or bare.setdefault(key, name) != name):
            copies.append(name)
    return bare, copies


def _spellings(names: Sequence[str]) -> dict[str, str]:
    """Map each name to the commonest way of writing it. Single letters, such as `A` and `a`, stay apart."""
    uses = Counter(names)
    usual: dict[str, str] = {}
    commonest_first = sorted(sorted(uses, reverse=True), key=uses.__getitem__, reverse=True)
    return {name: usual.setdefault(plain(name) if len(name) > 1 else name, name) for name in commonest_first}


def _notes(spellings: Mapping[str, str], empty: Sequence[str], copies: Sequence[str]) -> Iterator[str]:
    if merged := [f"{name!r} as {usual!r}" for name, usual in spellings.items() if name != usual]:
        yield f"Read as one class: {', '.join(merged)}."
    if empty:
        yield f"Scored as empty: {counted(len(empty), 'image')} with no XML file, such as {empty[0]}."
    if copies:
        yield f"Left out: {counted(len(copies), 'image')} named like another but for the suffix, such as {copies[0]}."
