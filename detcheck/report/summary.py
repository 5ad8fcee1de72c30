"""What every form of the report says: the verdicts first, and then the models on each machine."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from detcheck.report import notices
from detcheck.report.entries import Entry, entries
from detcheck.report.scores import number, points
from detcheck.report.terminal import verdict_row
from detcheck.store.checks import Rule
from detcheck.store.results import AnyResult
from detcheck.store.run import Run, results_of
from detcheck.text import counted, listing
from detcheck.verdict import runs
from detcheck.verdict.checks import ORDER, is_green

AP_COLUMNS = ("mAP", "AP50", "AP75", "APs", "APm", "APl")


class Grid(NamedTuple):
    headers: list[str]
    rows: list[list[str]]


@dataclass(frozen=True)
class Summary:
    runs: Sequence[Run]

    @cached_property
    def results(self) -> list[AnyResult]:
        """The most urgent first."""
        return sorted(results_of(self.runs), key=lambda each: -ORDER.index(each.verdict))

    @cached_property
    def entries(self) -> list[Entry]:
        return entries(results_of(self.runs))

    @property
    def failures(self) -> list[AnyResult]:
        return [each for each in self.results if not is_green(each.verdict)]

    @property
    def machines(self) -> list[str]:
        return list(dict.fromkeys(each.machine for each in self.entries))

    @property
    def batch_sizes(self) -> list[int]:
        return sorted({each.batch_size for each in self.entries if each.speed})

    @property
    def headline(self) -> str:
        cases, failed = counted(len(self.results), "case"), len(self.failures)
        if failed:
            return f"{failed:,} of {cases} failed"
        return f"No case failed, of {len(self.results):,}" + ", but the run is not green" * bool(self.faults)

    @property
    def tally(self) -> dict[str, int]:
        return Counter(each.verdict for each in self.results)

    @cached_property
    def faults(self) -> list[str]:
        return list(notices.faults(runs.faults(self.runs)))

    @property
    def notices(self) -> list[str]:
        own = (line for run in self.runs for line in (*notices.references(run), *notices.notices(run)))
        gaps = [f"Not selected: {listing(names, 4)}."] if (names := runs.gaps(self.runs)) else []
        return list(dict.fromkeys([*self.faults, *own, *gaps]))

    @property
    def origins(self) -> list[str]:
        return list(dict.fromkeys(map(_origin, self.runs)))

    def verdicts(self) -> Grid:
        rows = [[*verdict_row(each), each.machine] for each in self.results]
        return Grid(["case", "baseline", "now", "change", "verdict", "machine"], rows)

    def models_on(self, machine: str) -> Grid:
        own = [each for each in self.entries if each.machine == machine]
        sizes, rows = sorted({each.batch_size for each in own}), []
        columns = () if all(each.accuracy and not each.accuracy.scores for each in own) else AP_COLUMNS
        for model in dict.fromkeys(each.model for each in own):
            by_size = {
                each.batch_size: each for each in sorted(own, key=lambda each: each.batch_size) if each.model == model
            }
            scores = next((each.accuracy.scores for each in by_size.values() if each.accuracy), {})
            size = next((each.size_mib for each in by_size.values() if each.size_mib), None)
            times = (cell for each in sizes for cell in _times(by_size.get(each)))
            rows.append(
                [
                    next(iter(by_size.values())).name,
                    *(points(scores.get(key)) for key in columns),
                    number(size),
                    *times,
                ]
            )
        timed = (header for size in sizes for header in (f"ms at {size}", f"images/s at {size}"))
        return Grid(["model", *columns, "MiB", *timed], rows)

    def models_at(self, batch_size: int) -> Grid:
        own = {(each.model, each.machine): each for each in self.entries if each.batch_size == batch_size}
        rows = []
        for model in dict.fromkeys(model for model, _ in own):
            first = next(each for each in own.values() if each.model == model)
            times = [" / ".join(_times(own.get((model, machine)))).removesuffix(" / -") for machine in self.machines]
            rows.append([first.name, points(first.mAP), number(first.size_mib), *times])
        return Grid(["model", "mAP", "MiB", *(f"{machine}: ms / images a second" for machine in self.machines)], rows)


def _origin(run: Run) -> str:
    """Say when a run was made, of what, and against what."""
    if not run.started:
        return "stored baselines"
    commit, _, edited = (run.commit or "").partition("+")
    against = f"against {run.reference or 'stored baselines'}"
    # A case that met a baseline was not compared with the revision.
    apart = sum(bool(each.replaces) or any(check.rule == Rule.NEW for check in each.checks) for each in run.results)
    if run.reference and apart:
        everything = apart == len(run.results)
        against = (
            f"not compared with {run.reference}" if everything else f"{against}, except {counted(apart, 'new case')}"
        )
    code = commit and f"commit {commit}{' with uncommitted changes' if edited else ''}"
    return ", ".join(filter(None, [run.started, code, against]))


def _times(entry: Entry | None) -> list[str]:
    if entry is None or entry.speed is None:
        return ["out of memory" if entry and entry.out_of_memory else "-", "-"]
    return [number(entry.ms), number(entry.speed.figures.images_per_second)]
