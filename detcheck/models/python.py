"""`python:MODULE:FACTORY`: a user's own model."""

import importlib
import sys

from detcheck.errors import DetcheckError
from detcheck.models.spec import Factory


def factory(target: str) -> Factory:
    module_name, _, name = target.partition(":")
    try:
        module = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        if not f"{module_name}.".startswith(f"{error.name}."):
            raise  # one of the module's own imports
        raise DetcheckError(
            f"There is no module {module_name!r} in {sys.path[0]} or installed. If it lies in a folder such as src, "
            "install the project with `pip install -e .`, or add that folder to pytest's `pythonpath`."
        ) from None
    found: Factory | None = getattr(module, name, None)
    if not callable(found):
        raise DetcheckError(f"{module.__file__} has no function or class named {name!r}.")
    return found
