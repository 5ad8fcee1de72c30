"""`detcheck compare`: two runs or stored machines, case by case."""

import itertools
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from detcheck.errors import DetcheckError
from detcheck.measure.hardware import Hardware, slug
from detcheck.report import pairs as say
from detcheck.report.terminal import wide_console
from detcheck.store.checks import Verdict
from detcheck.store.folder import Store, model_of
from detcheck.store.results import AnyResult, ErrorResult, SpeedResult
from detcheck.store.run import read_run, recorded, stored_run
from detcheck.text import listing
from detcheck.verdict.checks import is_green
from detcheck.verdict.pairs import Pair, judge_pair, overall

Key = tuple[str, str, int]  # kind, model and batch size


@dataclass(frozen=True)
class Side:
    results: list[AnyResult]
    store: Store | None = None  # if it is made of baselines
    is_machine: bool = False  # and was named as one machine among them

    def machines(self) -> dict[str, Hardware]:
        """A machine is the same one whatever its thread count."""
        return {result.hardware.accuracy_key: result.hardware for result in self.results}

    def cases(self, machine: Hardware, scored_on: Hardware) -> dict[Key, list[AnyResult]]:
        """Return a machine's results. Among baselines, its accuracy is what the gate would meet on `scored_on`."""
        results = [result for result in self.results if result.hardware.accuracy_key == machine.accuracy_key]
        if self.store:
            results = [result for result in results if result.kind == "speed"]
            results += _accuracy_baselines(self.store, machine if self.is_machine else scored_on)
        cases: dict[Key, list[AnyResult]] = {}
        for result in results:
            cases.setdefault((result.kind, result.model, result.batch_size), []).append(result)
        return cases


def compare(first: str, second: str, baselines: Path, as_json: bool) -> Verdict:
    """Show and judge B against A. Times are judged only where both were taken on one machine."""
    before, after = (_side(written, baselines) for written in (first, second))
    tables = [(old, new, list(_pairs(before, after, old, new))) for old, new in _machine_pairs(before, after)]
    pairs = [pair for _, _, own in tables for pair in own]
    if (verdict := overall(pairs)) is None:
        reasons = list(say.reasons(pairs))[:3]
        raise DetcheckError(
            "\n".join([f"{first} and {second} have no case in common that was measured on the same data.", *reasons])
        )
    if as_json:
        rows = [msgspec.to_builtins(row) for old, new, own in tables for row in say.rows(own, old, new)]
        print(json.dumps({"regressed": not is_green(verdict), "verdict": verdict, "cases": rows}))
        return verdict
    console = wide_console(before.results)
    for old, new, own in tables:
        console.print(say.pairs_table(first, second, own, old, new), "")
    for line in say.reasons(pairs):
        console.out(line)
    return verdict


def _side(written: str, baselines: Path) -> Side:
    """Read a run, a folder of baselines, or the machine of that name among the baselines."""
    if Path(written).is_dir():
        return Side(stored_run(store := Store(Path(written))).results, store)
    if Path(written).exists():
        return Side(read_run(Path(written)).results)
    stored = stored_run(Store(baselines)).results if baselines.is_dir() else []
    machines = sorted(
        {each.machine for each in stored if isinstance(each, SpeedResult)} or {each.machine for each in stored}
    )
    fitting = [name for name in machines if name == written] or [
        name for name in machines if slug(written) in name.split("+")
    ]
    if not fitting:
        raise DetcheckError(
            f"{written} is neither a run nor a machine in {baselines}, which has: {listing(machines, 20) or 'none'}."
        )
    return Side([result for result in stored if result.machine in fitting], Store(baselines), is_machine=True)


def _accuracy_baselines(store: Store, hardware: Hardware) -> Iterator[AnyResult]:
    for home in sorted(store.models()):
        for batch_size in store.batch_sizes(home, "accuracy"):
            if baseline := store.accuracy(home, batch_size, hardware).baseline:
                yield recorded(model_of(home), baseline)


def _machine_pairs(before: Side, after: Side) -> Iterator[tuple[Hardware, Hardware]]:
    """Pair each of B's machines with the same one in A or, if A lacks it, with each of A's."""
    theirs = before.machines()
    for name, machine in after.machines().items():
        yield from itertools.product([theirs[name]] if name in theirs else theirs.values(), [machine])


def _pairs(before: Side, after: Side, old: Hardware, new: Hardware) -> Iterator[Pair]:
    theirs, own = before.cases(old, scored_on=new), after.cases(new, scored_on=new)
    suites = {_suite(result) for result in after.results} - {None}
    for key in theirs | own:
        for result in own.get(key, ()):
            yield judge_pair(_closest(theirs.get(key, ()), result), result)
        # A folder may also hold the baselines of other suites than B's.
        missing = [
            each for each in theirs.get(key, ()) if not (before.store and suites) or _suite(each) in (None, *suites)
        ]
        if key not in own and missing:
            yield judge_pair(missing[0], None)


def _closest(candidates: Sequence[AnyResult], result: AnyResult) -> AnyResult | None:
    def likeness(other: AnyResult) -> tuple[bool, ...]:
        return _suite(other) == _suite(result), other.machine == result.machine, other.device == result.device

    return max(candidates, key=likeness, default=None)


def _suite(result: AnyResult) -> str | None:
    return None if isinstance(result, ErrorResult) or result.measured is None else result.measured.suite
