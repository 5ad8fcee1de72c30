"""The files in which a loss against a revision is accepted."""

from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from detcheck.errors import DetcheckError
from detcheck.files import read_text
from detcheck.store.checks import Check

FOLDER = "accepted"  # inside a model's folder of baselines


class Acceptance(msgspec.Struct, frozen=True, kw_only=True):
    version: Literal[1] = 1
    suite: str
    case: Annotated[str, Meta(pattern=r"\A(speed|accuracy)-b\d+(\.[\w-]+)?\Z")]  # for speed, with the GPU's name
    commit: str  # of the revision
    reference: Annotated[str, Meta(pattern=r"\A[0-9a-f]+\Z")]  # a digest of the revision's entry, code and weights
    reason: str = ""
    losses: tuple[Check, ...] = ()


def read_acceptance(path: Path) -> Acceptance:
    try:
        acceptance = msgspec.json.decode(read_text(path), type=Acceptance)
    except (msgspec.DecodeError, RecursionError) as error:
        raise DetcheckError(
            f"The accepted loss in {path} is damaged: {error}. Restore the file or delete it."
        ) from None
    if not acceptance.reason.strip():
        raise DetcheckError(f"The accepted loss in {path} gives no `reason`.")
    return acceptance
