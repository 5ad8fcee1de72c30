"""`detcheck compare`: two runs or stored machines, case by case."""

import itertools
import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

import msgspec

from detcheck.commands.compare.judging import judge_scores, judge_times
from detcheck.errors import DetcheckError
from detcheck.measure.hardware import slug
from detcheck.report import ratios
from detcheck.report.entries import Entry, entries
from detcheck.report.results import AccuracyResult, AnyResult, SpeedResult
from detcheck.report.run import read_runs, stored_run
from detcheck.report.scores import number, points, signed, table
from detcheck.report.terminal import wide_console
from detcheck.store.folder import Store
from detcheck.text import listing
from detcheck.verdict import Verdict, worst

HEADERS = ("model", "batch", "A ms", "B ms", "B / A", "speed", "A mAP", "B mAP", "change", "accuracy", "regressed in")


@dataclass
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
        name = self.model + " (untrained)" * self.untrained
        return [
            name,
            str(self.batch_size),
            *map(number, self.ms),
            ratio,
            self.speed or "-",
            *map(points, self.mAP),
            change,
            self.accuracy or "-",
            listing(self.regressed_in, 3),
        ]


def compare(first: str, second: str, baselines: Path, as_json: bool) -> bool:
    """Return whether B regressed. Times are judged only where both were taken on one machine."""
    before, after = (_results(each, baselines) for each in (first, second))
    tables = dict(_tables(entries(before), entries(after)))
    rows = list(itertools.chain(*tables.values()))
    if not any(
        row.ratio or row.speed == Verdict.ERROR or row.accuracy not in (None, Verdict.NOT_COMPARABLE) for row in rows
    ):
        raise DetcheckError(f"{first} and {second} have no case in common that was measured on the same data.")
    regressed = any({Verdict.REGRESSED, Verdict.ERROR} & {row.speed, row.accuracy} for row in rows)
    if as_json:
        print(json.dumps({"regressed": regressed, "cases": list(map(asdict, rows))}))
        return regressed
    for (old, new), own in tables.items():
        caption = "Below 1, B is faster." + " Times on different machines are not judged." * (old != new)
        described = {each.machine: each.hardware for each in (*before, *after)}
        caption += "".join(f" {name}: {described[name].summary}." for name in dict.fromkeys((old, new)))
        caption += f" {ratios.LEGEND}" * any(row.unlike_the_rest for row in own)
        wide_console(before).print(
            table(f"A is {first}, on {old}. B is {second}, on {new}.", HEADERS, map(Row.cells, own), caption), ""
        )
    return regressed


def _results(written: str, baselines: Path) -> list[AnyResult]:
    """A run, a folder of baselines, or the machine of that name among the baselines."""
    if Path(written).exists():
        return read_runs([Path(written)])[0].results
    stored = stored_run(Store(baselines)).results if baselines.is_dir() else []
    machines = sorted(
        {each.machine for each in stored if isinstance(each, SpeedResult)} or {each.machine for each in stored}
    )
    fitting = [each for each in machines if each == written] or [
        each for each in machines if slug(written) in each.split("+")
    ]
    if not fitting:
        raise DetcheckError(
            f"{written} is neither a run nor a machine in {baselines}, which has: {listing(machines, 20) or 'none'}."
        )
    own = [each for each in stored if each.machine in fitting]
    # All hardware shares an accuracy baseline until it records its own.
    like, scored = own[0].hardware, {(each.model, each.batch_size) for each in own if isinstance(each, AccuracyResult)}
    for each in stored:
        if isinstance(each, AccuracyResult) and (each.model, each.batch_size) not in scored:
            shared = Store(baselines).accuracy(each.model, each.batch_size, like).baseline
            own += [msgspec.structs.replace(each, hardware=like)] if each.measured == shared else []
    return own


def _tables(before: list[Entry], after: list[Entry]) -> Iterator[tuple[tuple[str, str], list[Row]]]:
    old, new = _by_machine(before), _by_machine(after)
    for pair in [(name, name) for name in new if name in old] or itertools.product(old, new):
        theirs, own = old[pair[0]], new[pair[1]]
        rows = {key: _row(theirs.get(key), own.get(key), pair) for key in theirs | own}
        for key in ratios.unlike_the_rest({key: row.ratio for key, row in rows.items() if row.ratio}):
            rows[key].unlike_the_rest = True
        yield pair, list(rows.values())


def _by_machine(side: list[Entry]) -> dict[str, dict[ratios.Key, Entry]]:
    machines: dict[str, dict[ratios.Key, Entry]] = {}
    for each in side:
        machines.setdefault(each.machine, {})[each.model, each.batch_size] = each
    return machines


def _row(old: Entry | None, new: Entry | None, machines: tuple[str, str]) -> Row:
    either = new or old
    assert either is not None
    timed = [each.speed if each else None for each in (old, new)]
    scored = [each.accuracy if each and each.own_accuracy else None for each in (old, new)]
    times = judge_times(timed[0], timed[1]) if timed[0] and timed[1] else {}
    scores = judge_scores(scored[0], scored[1]) if scored[0] and scored[1] else {}
    speed, accuracy = (worst(each.values()) if each else None for each in (times, scores))
    first_ms, second_ms = (each.figures.mean_ms if each else None for each in timed)
    first_map, second_map = (each.scores.get("mAP") if each else None for each in scored)
    ratio = second_ms / first_ms if first_ms and second_ms and speed != Verdict.NOT_COMPARABLE else None
    failed = new.errors if new else frozenset()
    speed = Verdict.ERROR if timed[0] and "speed" in failed else speed
    accuracy = Verdict.ERROR if scored[0] and "accuracy" in failed else accuracy
    return Row(
        either.model,
        either.batch_size,
        either.untrained,
        machines,
        (first_ms, second_ms),
        (first_map, second_map),
        ratio,
        speed,
        accuracy,
        [name for name, verdict in (times | scores).items() if verdict == Verdict.REGRESSED],
    )
