"""The exceptions that users read."""


class DetcheckError(Exception):
    """A fault in the user's input, model or machine. Its text is the whole report: no traceback is shown."""


class NoMasksError(DetcheckError):
    """The annotations outline no object."""


class OutOfMemoryError(DetcheckError):
    """The model ran out of host or device memory."""

    role = "now"  # which side of a comparison it was
