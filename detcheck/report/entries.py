"""Results joined by machine, model and batch size, as tables and charts want them."""

from collections.abc import Sequence
from dataclasses import dataclass

from detcheck.store.results import AccuracyResult, AnyResult, ErrorResult, SpeedResult


@dataclass
class Entry:
    machine: str
    model: str
    batch_size: int
    untrained: bool
    speed: SpeedResult | None = None
    accuracy: AccuracyResult | None = None  # perhaps borrowed
    own_accuracy: bool = False
    out_of_memory: bool = False

    @property
    def name(self) -> str:
        return f"{self.model} (untrained)" if self.untrained else self.model

    @property
    def ms(self) -> float | None:
        return self.speed.figures.mean_ms if self.speed else None

    @property
    def mAP(self) -> float | None:
        return self.accuracy.scores.get("mAP") if self.accuracy else None

    @property
    def size_mib(self) -> float | None:
        return self.speed.figures.size_mib if self.speed else self.accuracy.size_mib if self.accuracy else None


def entries(results: Sequence[AnyResult]) -> list[Entry]:
    """Of two results for one place, the later stands. A case that was only timed borrows its model's score, from
    its own machine first, and then from the nearest batch size."""
    found: dict[tuple[str, str, int], Entry] = {}
    scored: dict[str, list[AccuracyResult]] = {}
    for each in results:
        key = each.machine, each.model, each.batch_size
        entry = found.setdefault(key, Entry(*key, each.untrained))
        if isinstance(each, ErrorResult):
            entry.out_of_memory |= each.out_of_memory
        elif isinstance(each, SpeedResult):
            entry.speed = each
        else:
            entry.accuracy, entry.own_accuracy = each, True
            scored.setdefault(each.model, []).append(each)
    for entry in found.values():
        if entry.speed and not (entry.accuracy or entry.untrained):
            lenders = [
                (each.machine != entry.machine, abs(each.batch_size - entry.batch_size), at)
                for at, each in enumerate(scored.get(entry.model, ()))
            ]
            entry.accuracy = scored[entry.model][min(lenders)[-1]] if lenders else None
    return list(found.values())
