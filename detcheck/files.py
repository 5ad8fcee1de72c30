"""Reading and hashing users' files, with faults reported by file name. Workers import this too."""

import hashlib
import json
from pathlib import Path
from typing import Any

from detcheck.errors import DetcheckError

DIGEST_LENGTH = 16


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise DetcheckError(f"Cannot read {path}: {error.strerror}.") from None


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_bytes(path))
    except (ValueError, RecursionError) as error:
        raise DetcheckError(f"{path} is not valid JSON in UTF-8: {error}.") from None


def digest(*parts: bytes | memoryview) -> str:
    hasher = hashlib.sha256()
    for part in parts:
        hasher.update(part)
    return hasher.hexdigest()[:DIGEST_LENGTH]
