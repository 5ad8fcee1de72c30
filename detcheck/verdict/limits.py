"""A case's budgets as a baseline stores them, by their keys in the suite."""

from collections.abc import Mapping

from detcheck.suite import Settings
from detcheck.verdict.parent import ParentBudgets

TOTAL_STEPS = 3  # by default, a total budget is this many of the ordinary one
CROWD_PREFIX = "max_crowd_rise."

Budgets = dict[str, float]


def speed_budgets(settings: Settings) -> Budgets:
    keys = ("max_p95_slowdown", "max_memory_growth", "min_speedup_over_parent", "max_size_share_of_parent")
    optional = {key: value for key in keys if (value := getattr(settings, key)) is not None}
    return optional | _with_total("slowdown", settings.max_slowdown, settings.max_total_slowdown)


def accuracy_budgets(settings: Settings) -> Budgets:
    budgets = _with_total("map_drop", settings.max_map_drop, settings.max_total_map_drop)
    if settings.gates_crowds:
        budgets |= _with_total("miss_rate_rise", settings.miss_rate_budget, settings.max_total_miss_rate_rise)
        budgets |= {CROWD_PREFIX + name: value for name, value in settings.max_crowd_rise.items()}
    parent = ParentBudgets.strictest([settings])
    stated = {"max_map_drop_from_parent": parent.max_drop, "min_map_share_of_parent": parent.min_share}
    stated["max_miss_rate_rise_from_parent"] = parent.max_rise
    return budgets | {key: value for key, value in stated.items() if value is not None}


def loosened(stored: Mapping[str, float], now: Mapping[str, float]) -> list[str]:
    return [
        f"{key} {old:g} -> {format(now[key], 'g') if key in now else 'none'}"
        for key, old in stored.items()
        if key not in now or (now[key] < old if key.startswith("min_") else now[key] > old)
    ]


def _with_total(name: str, step: float, total: float | None) -> Budgets:
    return {f"max_{name}": step, f"max_total_{name}": round(TOTAL_STEPS * step, 9) if total is None else total}
