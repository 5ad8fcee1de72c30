"""Reading, replacing and hashing files, with faults reported by file name. Workers import this too."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

from detcheck.errors import DetcheckError
from detcheck.limits import MAX_FILE_BYTES

DIGEST_LENGTH = 16


def read_bytes(path: Path) -> bytes:
    try:
        if (size := path.stat().st_size) > MAX_FILE_BYTES:
            raise DetcheckError(f"{path} holds {size / 2**30:.1f} GiB, past the limit of {MAX_FILE_BYTES >> 30} GiB.")
        return path.read_bytes()
    except OSError as error:
        raise DetcheckError(f"Cannot read {path}: {error.strerror}.") from None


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
