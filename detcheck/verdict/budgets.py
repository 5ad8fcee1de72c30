"""A case's budgets: from the suite, as a baseline stores them, and the stricter of two."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

from detcheck.limits import (
    DEFAULT_BOX_SHARE,
    DEFAULT_CLASS_DROP,
    DEFAULT_MAP_DROP,
    DEFAULT_MISS_RATE_RISE,
    DEFAULT_SLOWDOWN,
)
from detcheck.suite import Settings

TOTAL_STEPS = 3  # by default, a total budget is this many of the ordinary one
DEFAULT_DROP_FROM_PARENT = 1.0  # AP points
DEFAULT_RISE_FROM_PARENT = 3.0  # points of miss rate
DEFAULT_F1_DROP = 1.0  # points
AT_THRESHOLD = ("max_f1_drop", "max_precision_drop", "max_recall_drop")
WITHOUT_LABELS = dict.fromkeys(("max_boxes_lost", "max_boxes_new"), DEFAULT_BOX_SHARE)
CROWD_PREFIX = "max_crowd_rise."
SPEED_KEYS = (
    *("max_slowdown", "max_total_slowdown", "max_p95_slowdown", "max_memory_growth"),
    *("min_speedup_over_parent", "max_size_share_of_parent"),
)


class CrowdBudgets(NamedTuple):
    general: float  # for every subset that is not named
    named: Mapping[str, float]


@dataclass(frozen=True)
class Budgets:
    """Each is named as its key in the suite, and is None where there is no limit."""

    max_slowdown: float | None = None
    max_total_slowdown: float | None = None
    max_p95_slowdown: float | None = None
    max_memory_growth: float | None = None
    max_map_drop: float | None = None
    max_total_map_drop: float | None = None
    max_class_drop: float | None = None
    max_f1_drop: float | None = None
    max_precision_drop: float | None = None
    max_recall_drop: float | None = None
    max_boxes_lost: float | None = None
    max_boxes_new: float | None = None
    max_total_miss_rate_rise: float | None = None
    max_map_drop_from_parent: float | None = None
    min_map_share_of_parent: float | None = None
    max_miss_rate_rise_from_parent: float | None = None
    min_speedup_over_parent: float | None = None
    max_size_share_of_parent: float | None = None
    # One for each suite. They are not merged, since naming a subset also changes how it is judged.
    crowds: tuple[CrowdBudgets, ...] = ()

    @classmethod
    def of(cls, settings: Settings) -> "Budgets":
        """Return a suite entry's budgets, with the defaults that depend on other keys filled in."""
        defaults = {
            "max_total_slowdown": TOTAL_STEPS * settings.max_slowdown,
            "max_total_map_drop": TOTAL_STEPS * settings.max_map_drop,
        } | _at_threshold(settings.max_map_drop)
        if settings.max_f1_drop is not None:
            defaults |= dict.fromkeys(AT_THRESHOLD, settings.max_f1_drop)
        if settings.min_map_share_of_parent is None:
            defaults["max_map_drop_from_parent"] = DEFAULT_DROP_FROM_PARENT
        crowds: tuple[CrowdBudgets, ...] = ()
        if settings.gates_crowds:
            rise = DEFAULT_MISS_RATE_RISE if settings.max_miss_rate_rise is None else settings.max_miss_rate_rise
            crowds = (CrowdBudgets(rise, settings.max_crowd_rise),)
            defaults["max_total_miss_rate_rise"] = TOTAL_STEPS * rise
            defaults["max_miss_rate_rise_from_parent"] = DEFAULT_RISE_FROM_PARENT
        written = {key: value for key in KEYS if (value := getattr(settings, key)) is not None}
        limits = {key: round(value, 9) for key, value in defaults.items()} | written
        held = {key: value for key, value in limits.items() if settings.parent or not key.endswith("_parent")}
        return cls(**held, crowds=crowds)

    @classmethod
    def from_stored(cls, stored: Mapping[str, float]) -> "Budgets":
        limits = {key: stored[key] for key in KEYS if key in stored}
        if "max_map_drop" in stored:  # older baselines do not state these
            limits.setdefault("max_class_drop", DEFAULT_CLASS_DROP)
            limits = _at_threshold(stored["max_map_drop"]) | WITHOUT_LABELS | limits
        if "max_miss_rate_rise" not in stored:
            return cls(**limits, crowds=())
        named = {key.removeprefix(CROWD_PREFIX): value for key, value in stored.items() if key.startswith(CROWD_PREFIX)}
        return cls(**limits, crowds=(CrowdBudgets(stored["max_miss_rate_rise"], named),))

    def stored(self, kind: str) -> dict[str, float]:
        """Return one suite's budgets for "speed" or for "accuracy", as a baseline stores them."""
        limits = {key: value for key in KEYS if (value := getattr(self, key)) is not None}
        for general, named in self.crowds:
            limits |= {"max_miss_rate_rise": general} | {CROWD_PREFIX + name: rise for name, rise in named.items()}
        return {key: value for key, value in limits.items() if (key in SPEED_KEYS) == (kind == "speed")}

    def stricter(self, other: "Budgets") -> "Budgets":
        """Return the budgets that are kept only where both these and the other's are."""
        limits = {key: _stricter(key, getattr(self, key), getattr(other, key)) for key in KEYS}
        return Budgets(**limits, crowds=(*self.crowds, *(each for each in other.crowds if each not in self.crowds)))

    def or_defaults(self) -> "Budgets":
        """Fill in the budgets that every case has, for measurements that were stored without them."""
        usual = {
            "max_slowdown": DEFAULT_SLOWDOWN,
            "max_map_drop": DEFAULT_MAP_DROP,
            "max_class_drop": DEFAULT_CLASS_DROP,
            **WITHOUT_LABELS,
        } | _at_threshold(DEFAULT_MAP_DROP if self.max_map_drop is None else self.max_map_drop)
        if self.max_f1_drop is not None:
            usual |= dict.fromkeys(AT_THRESHOLD, self.max_f1_drop)
        missing: dict[str, Any] = {key: value for key, value in usual.items() if getattr(self, key) is None}
        return replace(self, **missing, crowds=self.crowds or (CrowdBudgets(DEFAULT_MISS_RATE_RISE, {}),))

    def loosened(self, earlier: "Budgets", kind: str) -> dict[str, tuple[float, float | None]]:
        """Return the earlier and the present value of each budget that has become looser."""
        now = self.stored(kind)
        pairs = {key: (old, now.get(key)) for key, old in earlier.stored(kind).items()}
        return {key: (old, new) for key, (old, new) in pairs.items() if _stricter(key, old, new) != new}

    def drop_from_parent(self, parent_ap: float) -> float:
        """Return the points that a variant may lose of this score of its parent's."""
        share = self.min_map_share_of_parent
        by_share = None if share is None else 100 * parent_ap * (1 - share)
        return min(drop for drop in (self.max_map_drop_from_parent, by_share) if drop is not None)


KEYS = tuple(field.name for field in fields(Budgets) if field.name != "crowds")


def _at_threshold(max_map_drop: float) -> dict[str, float]:
    """Return the default budgets at the score threshold. A looser budget for mAP loosens them too."""
    return dict.fromkeys(AT_THRESHOLD, min(max(DEFAULT_F1_DROP, 2 * max_map_drop), 100))


def _stricter(key: str, first: float | None, second: float | None) -> float | None:
    limits = [limit for limit in (first, second) if limit is not None]
    return (max if key.startswith("min_") else min)(limits, default=None)
