"""Reading, replacing and hashing files, with faults reported by file name. Workers import this too."""

import contextlib
import hashlib
import json
import os
from pathlib import Path
from typing import Any

from detcheck.errors import DetcheckError, LfsPointerError
from detcheck.limits import MAX_FILE_BYTES

DIGEST_LENGTH = 16
INPUT_SUFFIXES = (".json", ".toml", ".py", ".yaml", ".yml", ".odgt", ".xml")
LFS_POINTER = b"version https://git-lfs"


def read_bytes(path: Path) -> bytes:
    try:
        if (size := path.stat().st_size) > MAX_FILE_BYTES:
            raise DetcheckError(f"{path} holds {size / 2**30:.1f} GiB, past the limit of {MAX_FILE_BYTES >> 30} GiB.")
        content = path.read_bytes()
    except OSError as error:
        raise DetcheckError(f"Cannot read {path}: {error.strerror}.") from None
    if content.startswith(LFS_POINTER):
        raise LfsPointerError(path)
    return content


def refuse_lfs_pointer(path: Path) -> None:
    """Name the cause when a library fails on a file that Git LFS has not fetched."""
    with contextlib.suppress(OSError, ValueError):
        if path.is_file():
            with path.open("rb") as file:
                if file.read(len(LFS_POINTER)) == LFS_POINTER:
                    raise LfsPointerError(path)


def refuse_merge_conflict(path: Path) -> None:
    """Name the cause when a file cannot be parsed because git left both sides of a merge in it."""
    content = b"\n" + read_bytes(path)
    if (marker := content.find(b"\n<<<<<<< ")) >= 0:
        line = content.count(b"\n", 0, marker + 1)
        raise DetcheckError(
            f"{path} has an unresolved merge conflict at line {line}. "
            "Keep one side, with `git checkout --ours` or `--theirs`."
        )


def read_text(path: Path) -> str:
    content = read_bytes(path)
    try:
        return content.decode(json.detect_encoding(content))
    except UnicodeError as error:
        raise DetcheckError(f"{path} is not text in UTF-8: {error}.") from None


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_bytes(path))
    except (ValueError, RecursionError) as error:
        refuse_merge_conflict(path)
        raise DetcheckError(f"{path} is not valid JSON in UTF-8: {error}.") from None


def replace_file(path: Path, content: bytes, partial_name: str = ".partial") -> None:
    """Whole or not at all. Under a lock one name serves for the partial file, and clears what a killed writer left."""
    partial = path.with_name(partial_name)
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def refuse_to_replace_data(path: Path) -> None:
    """Refuse to write a report over an input file, as happens when the report's name is forgotten."""
    if path.is_file():
        with path.open("rb") as file:
            start = file.read(100).replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xfe\xff \t\r\n")
        if start.startswith((b"{", b"[{", b"PK\x03\x04")) or (start and path.suffix.lower() in INPUT_SUFFIXES):
            raise DetcheckError(f"{path} holds data, which the report would overwrite. Is the report's name missing?")


def write_output(path: Path, content: bytes) -> None:
    """A file that the user asked for, which can be made again."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.exists() and not path.is_file():  # such as /dev/stdout
            path.write_bytes(content)
        else:
            replace_file(path.resolve(), content, f".{path.name}.{os.getpid()}")
    except OSError as error:
        raise DetcheckError(f"Cannot write {path}: {error.strerror}.") from None


def relative(path: Path, start: Path) -> str:
    """As users would type it there. Windows has no such path to another drive."""
    return os.path.relpath(path, start) if path.drive.casefold() == start.drive.casefold() else str(path)


def digest(*parts: bytes | memoryview) -> str:
    hasher = hashlib.sha256()
    for part in parts:
        hasher.update(part)
    return hasher.hexdigest()[:DIGEST_LENGTH]
