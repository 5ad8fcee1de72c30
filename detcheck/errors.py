"""The exceptions that users read."""

import re

# As torch, cuBLAS and ONNX Runtime put it.
NO_ROOM = re.compile(r"out of memory|ALLOC_FAILED|(failed to|can't) allocate memory", re.IGNORECASE)


class DetcheckError(Exception):
    """A fault in the user's input, model or machine. Its text is the whole report: no traceback is shown."""


class LfsPointerError(DetcheckError):
    """Its argument is the file's path."""

    def __str__(self) -> str:
        return (
            f"{self.args[0]} is a Git LFS pointer, not the file itself. Run `git lfs pull`; "
            "on GitHub, give the checkout step `lfs: true`."
        )


class NoAnnotationsError(DetcheckError):
    """A folder holds no annotations in any known format."""


class NoMasksError(DetcheckError):
    """The annotations outline no object."""


class UnscorableMasksError(DetcheckError):
    def __str__(self) -> str:
        return f"{super().__str__()} To score boxes alone, set masks = false."


class OutOfMemoryError(DetcheckError):
    """The model ran out of host or device memory."""

    role = "now"  # which side of a comparison it was


class DeviceBusyError(OutOfMemoryError):
    """A card in exclusive mode has no room for a second process, whatever its memory."""
