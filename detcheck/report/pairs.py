"""The table of `detcheck compare`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from rich.table import Table

from detcheck.measure.hardware import Hardware
from detcheck.report import ratios
from detcheck.report.checks import sentences
from detcheck.report.scores import number, points, signed, table
from detcheck.store.checks import Rule, Verdict
from detcheck.store.results import AccuracyResult, AnyResult, SpeedResult, label
from detcheck.text import listing
from detcheck.verdict.checks import is_green, worst
from detcheck.verdict.pairs import Pair

HEADERS = ("model", "batch", "A ms", "B ms", "B / A", "speed", "A mAP", "B mAP", "change", "accuracy", "regressed in")


@dataclass(frozen=True)
class Row:
    model: str
    batch_size: int
    untrained: bool
    machines: tuple[str, str]
    ms: tuple[float | None, float | None]
    mAP: tuple[float | None, float | None]
    ratio: float | None
    speed: Verdict | None
    accuracy: Verdict | None
    regressed_in: list[str]
    unlike_the_rest: bool = False

    def cells(self) -> list[str]:
        old, new = self.mAP
        ratio = "-" if self.ratio is None else ratios.times(self.ratio, self.unlike_the_rest)
        change = "-" if old is None or new is None or self.accuracy == Verdict.NOT_COMPARABLE else signed(new - old)
        name = f"{self.model} (untrained)" if self.untrained else self.model
        timed = *map(number, self.ms), ratio, self.speed or "-"
        scored = *map(points, self.mAP), change, self.accuracy or "-"
        return [name, str(self.batch_size), *timed, *scored, listing(self.regressed_in, 3)]


def rows(pairs: Sequence[Pair], old: Hardware, new: Hardware) -> list[Row]:
    """Make a row for each model and batch size."""
    cases: dict[ratios.Key, list[Pair]] = {}
    for pair in pairs:
        cases.setdefault((pair.either.model, pair.either.batch_size), []).append(pair)
    made = {key: _row(own, (old.speed_key, new.speed_key)) for key, own in cases.items()}
    unlike = ratios.unlike_the_rest({key: row.ratio for key, row in made.items() if row.ratio})
    return [replace(row, unlike_the_rest=key in unlike) for key, row in made.items()]


def pairs_table(first: str, second: str, pairs: Sequence[Pair], old: Hardware, new: Hardware) -> Table:
    made, caption = rows(pairs, old, new), ["Below 1, B is faster."]
    if old.accuracy_key != new.accuracy_key:
        caption.append("Times on different machines are not judged.")
    caption += {hardware.speed_key: f"{hardware.speed_key}: {hardware.summary}." for hardware in (old, new)}.values()
    if any(row.unlike_the_rest for row in made):
        caption.append(ratios.LEGEND)
    title = f"A is {first}, on {old.speed_key}. B is {second}, on {new.speed_key}."
    return table(title, HEADERS, map(Row.cells, made), " ".join(caption))


def reasons(pairs: Sequence[Pair]) -> Iterator[str]:
    """Say why each failing case failed, and which losses B's own run accepted."""
    lines = []
    for pair in pairs:
        failing = [check for check in pair.checks if not is_green(check.verdict)]
        found = sentences(failing)
        if pair.second is None and failing:
            found = ["A has this case, and B does not."]
        elif pair.second and any(check.rule in (Rule.OWN_RUN, Rule.FAILED) for check in failing):
            found.append(" ".join([f"In B's own run it is `{pair.second.verdict}`.", *pair.second.gist[:1]]))
        if pair.second and pair.second.reason:
            found.append(f"B's own run accepted its loss: {pair.second.reason}")
        lines += [f"{label(pair.either)}: {line}" for line in found]
    return iter(dict.fromkeys(lines))


def _row(pairs: Sequence[Pair], machines: tuple[str, str]) -> Row:
    timed, scored = ([pair for pair in pairs if pair.either.kind == kind] for kind in ("speed", "accuracy"))
    speed, accuracy = (
        worst(checks) if (checks := [check for pair in own for check in pair.checks]) else None
        for own in (timed, scored)
    )
    old_ms, new_ms = (_ms(timed[-1].first), _ms(timed[-1].second)) if timed else (None, None)
    ratio = new_ms / old_ms if old_ms and new_ms and speed != Verdict.NOT_COMPARABLE else None
    scores = (_map(scored[-1].first), _map(scored[-1].second)) if scored else (None, None)
    names = (check.name for pair in (*timed, *scored) for check in pair.checks if check.verdict == Verdict.REGRESSED)
    either = pairs[0].either
    figures = (old_ms, new_ms), scores, ratio
    return Row(
        either.model,
        either.batch_size,
        either.untrained,
        machines,
        *figures,
        speed,
        accuracy,
        list(dict.fromkeys(names)),
    )


def _ms(result: AnyResult | None) -> float | None:
    return result.figures.mean_ms if isinstance(result, SpeedResult) else None


def _map(result: AnyResult | None) -> float | None:
    return result.scores.get("mAP") if isinstance(result, AccuracyResult) else None
