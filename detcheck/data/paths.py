"""Finding a data set's files, however its folders were linked, copied or renamed."""

import os
import re
import unicodedata
from collections import deque
from collections.abc import Collection, Iterator
from pathlib import Path, PurePosixPath

from detcheck.data.images import SUFFIXES, UNREADABLE_SUFFIXES
from detcheck.errors import DetcheckError


def portable(written: str) -> PurePosixPath:
    return PurePosixPath(written.strip().replace("\\", "/"))


def folded(name: str) -> str:
    """Return a name as macOS and Windows compare it, where letter case and Unicode form make no difference."""
    return unicodedata.normalize("NFC", name).casefold()


def is_split(name: str) -> bool:
    return re.fullmatch(r"(train(ing|val)?|val(id(ation)?)?|test(ing)?)[\d_-]*", name, re.IGNORECASE) is not None


def split_folders(folder: Path) -> dict[str, Path]:
    return {path.name: path for path in sorted(folder.glob("*")) if is_split(path.name) and path.is_dir()}


def visible_files(folder: Path, suffixes: Collection[str], pattern: str | None = None) -> list[Path]:
    """List the files at any depth, or those that fit a pattern.

    Hidden files, such as macOS's ._NAME twins and Jupyter's checkpoints, are left out.
    """
    if pattern is None:
        found = (Path(path) for path in _walk(folder, suffixes))
    else:
        fitting = (path for path in folder.glob(pattern) if path.suffix.lower() in suffixes)
        found = (path for path in fitting if not any(part[0] == "." for part in path.parts[len(folder.parts) :]))
    return sorted(found, key=Path.as_posix)


def image_files(folder: Path) -> list[Path]:
    """List the images at any depth. One that cannot be decoded is refused, unless there is a converted copy."""
    found = visible_files(folder, SUFFIXES | UNREADABLE_SUFFIXES)
    readable = [path for path in found if path.suffix.lower() in SUFFIXES]
    stems = {path.stem for path in readable}
    if lost := [path for path in found if path.stem not in stems]:
        raise DetcheckError(f"Cannot decode the image {lost[0]}. Convert {lost[0].suffix} files to PNG or JPEG.")
    return readable


def _walk(root: Path, suffixes: Collection[str]) -> Iterator[str]:
    """Follow links to folders. Links come last, so a folder with two names is read once, under its real one."""
    waiting, seen = deque([str(root)] if root.is_dir() else []), set()
    while waiting:
        folder = waiting.popleft()
        if (real := os.path.realpath(folder)) in seen:
            continue
        seen.add(real)
        for entry in _entries(folder):
            suffix = os.path.splitext(entry.name)[1].lower()  # noqa: PTH122  (much faster)
            if entry.is_symlink() and (not suffix or suffix in suffixes) and not Path(entry.path).exists():
                raise DetcheckError(f"{entry.path} is a link to {Path(entry.path).readlink()}, which does not exist.")
            if not entry.is_dir():
                yield from [entry.path] if suffix in suffixes else ()
            elif entry.is_symlink():
                waiting.append(entry.path)
            else:
                waiting.appendleft(entry.path)


def _entries(folder: str | Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return sorted((entry for entry in entries if entry.name[0] != "."), key=lambda entry: entry.name)
    except OSError as error:
        raise DetcheckError(f"Cannot read the folder {folder}: {error.strerror}.") from None


class Respeller:
    """Finds the file that a path would open on macOS or Windows."""

    def __init__(self) -> None:
        self._listings: dict[Path, dict[str, list[str]]] = {}

    def find(self, path: Path) -> Path | None:
        if os.path.lexists(path):
            return path
        if path.parent == path or (folder := self.find(path.parent)) is None or not folder.is_dir():
            return None
        if folder not in self._listings:
            listing = self._listings[folder] = {}
            for entry in _entries(folder):
                listing.setdefault(folded(entry.name), []).append(entry.name)
        names = self._listings[folder].get(folded(path.name), [])
        if len(names) > 1 and path.name not in names:
            raise DetcheckError(f"{path} could be {names[0]} or {names[1]}. Rename or remove one of them.")
        return folder / (path.name if path.name in names else names[0]) if names else None
