"""Verdicts that need no statistics, because the quantity is as good as fixed."""

from collections.abc import Mapping

from detcheck.errors import DetcheckError
from detcheck.measure.figures import SpeedFigures


def memory_past_budget(before: SpeedFigures, now: SpeedFigures, growth: float) -> dict[str, tuple[float, float]]:
    """The readings that grew too much, in MiB before and now."""
    pairs = {
        name: (mib, now.device_memory[name]) for name, mib in before.device_memory.items() if name in now.device_memory
    }
    if not pairs:
        raise DetcheckError("`max_memory_growth` is set, but peak memory could not be read on both sides.")
    return {name: (old, new) for name, (old, new) in pairs.items() if new > old * (1 + growth)}


def differences(before: Mapping[str, str], now: Mapping[str, str]) -> dict[str, tuple[str | None, str | None]]:
    pairs = {name: (before.get(name), now.get(name)) for name in sorted(before.keys() | now.keys())}
    return {name: (old, new) for name, (old, new) in pairs.items() if old != new}
