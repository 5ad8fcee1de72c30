"""Running properties under Hypothesis, and reporting the smallest case that breaks one."""

import os
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import hypothesis
import numpy as np
from hypothesis import HealthCheck, Phase
from hypothesis.errors import UnsatisfiedAssumption
from hypothesis.strategies import SearchStrategy

Kernel = Callable[..., Any]
Profile = Literal["default", "long"]

EFFORT = {"default": 1, "long": 25}


@dataclass(frozen=True)
class Property:
    check: Callable[[Kernel, Any], None]  # its docstring states it, with its preconditions
    cases: SearchStrategy[Any]
    examples: int
    known: Sequence[Any] = ()  # hard cases that are too rare to leave to chance


class Interrupted(BaseException):
    """Raised by a kernel that cannot be called again, so that nothing tries to shrink the case."""


def require(holds: Any, problem: str) -> None:
    """As `assert`, which -O would remove."""
    if not holds:
        raise AssertionError(problem)


def on_strided_input(check: Callable[[Kernel, Any], None]) -> Callable[[Kernel, Any], None]:
    def strided_check(kernel: Kernel, case: Any) -> None:
        """Input that is not contiguous, as a slice or a transpose is, gives a right answer or raises an error."""

        def strided(*arguments: Any) -> Any:
            try:
                return kernel(
                    *(np.asfortranarray(each) if isinstance(each, np.ndarray) else each for each in arguments)
                )
            except Exception:
                return kernel(*arguments)

        check(strided, case)

    return strided_check


def verify(properties: Sequence[Property], kernel: Kernel, seed: int | None = None, profile: str | None = None) -> None:
    __tracebackhide__ = True
    profile = profile or os.environ.get("DETCHECK_CONTRACTS") or "default"
    if profile not in EFFORT:
        raise ValueError(f"The profile {profile!r} is not {' or '.join(EFFORT)}.")
    if seed is None:
        seed = 0 if profile == "default" else random.SystemRandom().randrange(10**6)
    for each in properties:
        if failure := _smallest_failure(each, kernel, seed, EFFORT[profile]):
            case, error = failure
            broken = isinstance(error, AssertionError) and str(error)
            statement = " ".join((each.check.__doc__ or each.check.__name__).split())
            problem, repeat = broken or f"it raised {error!r}", f"(seed={seed}, profile={profile!r})"
            raise AssertionError(f"Broken: {statement}\nHere {problem}.\n{case}\n{repeat}") from (
                None if broken else error
            )


def _smallest_failure(checked: Property, kernel: Kernel, seed: int, effort: int) -> tuple[Any, Exception] | None:
    failures: list[tuple[Any, Exception]] = []

    def attempt(case: Any) -> None:
        try:
            checked.check(kernel, case)
        except UnsatisfiedAssumption:
            raise
        except Exception as error:
            failures.append((case, error))
            raise AssertionError from None  # one kind of failure, so that shrinking may pass between causes

    settings = hypothesis.settings(
        max_examples=effort * checked.examples,
        database=None,
        deadline=None,
        derandomize=False,
        phases=(Phase.generate, Phase.shrink),
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
        verbosity=hypothesis.Verbosity.quiet,
    )
    try:
        for case in checked.known:
            attempt(case)
        hypothesis.seed(seed)(settings(hypothesis.given(checked.cases)(attempt)))()
    except Exception:  # also Hypothesis's complaint about a kernel that fails only sometimes
        if not failures:
            raise
    return failures[-1] if failures else None
