"""Where a split's images are. Exports keep the paths of the machine that made them."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path, PurePosixPath

from detcheck.data.images import SUFFIXES
from detcheck.data.paths import Respeller, image_files, portable
from detcheck.data.yolo.splits import Split
from detcheck.errors import DetcheckError
from detcheck.files import read_text
from detcheck.text import counted

Parts = tuple[str, ...]

# Roboflow's ../valid/images and CVAT's data/images/a.jpg both start at the export's own folder.
EXPORTS_PREFIXES = (("..",), ("data",))
ROBOFLOWS_PARENT = re.compile(r"^\.\./(?=(train|valid|test)/images/?$)")
OTHER_MACHINES = re.compile(r"[A-Za-z]:|/(content|kaggle)(/|$)")  # Windows, Colab and Kaggle


@dataclass
class Places:
    images: list[Path] = field(default_factory=list)
    folders: list[Path] = field(default_factory=list)  # whose every image belongs to the split
    notes: list[str] = field(default_factory=list)


def find_images(split: Split) -> Places:
    found = Places()
    root = _root(split, found.notes)
    entries = _Paths(
        [root],
        split.all_entries if set(split.entries) <= set(split.all_entries) else split.entries,
        found.notes,
        split.from_roboflow,
    )
    # Taken literally, Roboflow's path would reach another data set that lies beside the export.
    written = [ROBOFLOWS_PARENT.sub("", each) if split.from_roboflow else each for each in split.entries]
    for place in [entries.locate(str(split.source), entry) for entry in written]:
        if place.is_dir():
            found.folders.append(place)
            listed = image_files(place)
        else:
            listed = _listed_images(place, root, found.notes)
        if not listed:
            raise DetcheckError(f"{split.source}: there are no images in {place}.")
        found.images += listed
    if repeated := [path for path, times in Counter(found.images).items() if times > 1]:
        found.notes.append(f"Counted once: {counted(len(repeated), 'image')} listed twice, such as {repeated[0]}.")
    found.images = sorted(set(found.images), key=Path.as_posix)
    return found


def _root(split: Split, notes: list[str]) -> Path:
    home, written = split.source.absolute().parent, portable(split.root)
    if os.path.exists(stated := Path(os.path.normpath(home / written))):  # noqa: PTH110  (never raises)
        return stated
    if written.parts[0] == ".." and not _names_this_folder(written.parts, home):
        raise DetcheckError(f"{split.source}: its `path`, {split.root[:200]!r}, does not exist in {home}.")
    notes.append(f"The `path` in {split.source} does not exist, so the splits are read from {home}.")
    return home


def _names_this_folder(parts: Parts, home: Path) -> bool:
    """Ultralytics reads `datasets/NAME` from a folder of its own settings, and not from beside the file."""
    return parts[-1] == home.name or "datasets" in parts[-2:]


def _listed_images(listing: Path, root: Path, notes: list[str]) -> list[Path]:
    lines = {at: line for at, line in enumerate(read_text(listing).splitlines(), start=1) if line.strip()}
    paths = _Paths(list(dict.fromkeys([listing.parent, root])), list(lines.values()), notes)
    return [paths.locate(f"{listing}, line {at}", line) for at, line in lines.items()]


class _Paths:
    """The paths that one file holds. Leading folders are dropped only if they were the data set's own folder."""

    def __init__(
        self, bases: Sequence[Path], written: Sequence[str], notes: list[str], from_roboflow: bool = False
    ) -> None:
        self._bases, self._written, self._notes, self._from_roboflow = bases, written, notes, from_roboflow
        self._respeller, self._may_drop = Respeller(), cache(self._was_this_folder)
        self._spellings: dict[Path, tuple[Parts, str]] = {}
        self._noted: set[Parts] = {(), *EXPORTS_PREFIXES}

    def locate(self, where: str, written: str) -> Path:
        parts, shown = portable(written).parts, repr(written.strip()[:200])
        dropped, place = self._longest_ending(parts)
        if place is None:
            raise DetcheckError(f"{where}: {shown} does not exist in {self._bases[-1]}.")
        first_dropped, first = self._spellings.setdefault(place, (dropped, shown))
        if dropped != first_dropped or (dropped and not self._may_drop(dropped)):
            raise DetcheckError(
                f"{where}: {shown if dropped else first} does not exist. If it means {place}, write that path instead."
            )
        if dropped not in self._noted:
            self._noted.add(dropped)
            self._notes.append(f"{where}: {shown} does not exist, so {place} is read instead.")
        return place

    def _longest_ending(self, parts: Parts) -> tuple[Parts, Path | None]:
        # A bare `images`, or an image's bare name, could be another split's.
        shared_name = parts[-1:] == ("images",) or PurePosixPath(*parts).suffix.lower() in SUFFIXES
        for start in range(1 + max(len(parts) - 1 - shared_name, int(parts[:1] == ("..",) and len(parts) == 2))):
            for base in self._bases:
                if place := self._respeller.find(Path(os.path.normpath(base.joinpath(*parts[start:])))):
                    return parts[:start], place
        return (), None

    def _was_this_folder(self, dropped: Parts) -> bool:
        home, former = self._bases[-1], PurePosixPath(*dropped)
        if dropped in EXPORTS_PREFIXES:
            return True
        sharing = sum(portable(each).parts[: len(dropped)] == dropped for each in self._written)
        if os.path.exists(home / former):  # noqa: PTH110
            return False
        # Roboflow's download rewrites only `train` and `val`.
        if self._from_roboflow and sharing > 1:
            return True
        # Darknet's lists start at its own data/ folder.
        moved_whole = (former.is_absolute() or dropped[0] == "data") and sharing > 1
        known = _names_this_folder(dropped, home) or bool(OTHER_MACHINES.match(str(former)))
        return sharing == len(self._written) and (moved_whole or known)
