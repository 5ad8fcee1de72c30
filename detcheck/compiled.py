"""How the inner loops are compiled: once for each installation, and free to run in threads."""

import inspect
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

from detcheck.files import digest

Function = TypeVar("Function", bound=Callable[..., Any])
Result = TypeVar("Result")

MAX_THREADS = 8

# Python's check for division by zero would keep loops from being vectorised. Numba's runtime would count references
# to arrays inside them, at several times the cost of the work; without it, callers make all the arrays.
OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "_nrt": False}


def compiled(function: Function) -> Function:
    # Numba's cache notices changes to the function's own file only, so the files of its helpers go into its name.
    helpers = {inspect.getfile(each.py_func) for each in function.__globals__.values() if hasattr(each, "py_func")}
    function.__qualname__ += digest(*(Path(each).read_bytes() for each in sorted(helpers)))
    try:
        return cast(Function, numba.njit(cache=True, **OPTIONS)(function))
    except RuntimeError:  # neither the installation nor the home folder is writable
        return cast(Function, numba.njit(**OPTIONS)(function))


def inlined(function: Function) -> Function:
    """For a helper of an innermost loop."""
    return cast(Function, numba.njit(inline="always", **OPTIONS)(function))


def in_threads(work: Callable[[Any], Result], parts: Sequence[Any]) -> list[Result]:
    if len(parts) == 1:
        return [work(parts[0])]
    with ThreadPoolExecutor(min(os.cpu_count() or 1, MAX_THREADS)) as pool:
        return list(pool.map(work, parts))
