"""What every form of the report says: the verdicts first, and then the models on each machine."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from detcheck.report.entries import Entry, entries
from detcheck.report.explain import WHAT_CHANGED
from detcheck.report.notices import notices
from detcheck.report.results import AnyResult
from detcheck.report.run import Run, results_of
from detcheck.report.scores import number, points
from detcheck.report.terminal import verdict_row
from detcheck.text import counted, listing
from detcheck.verdict import Verdict

URGENCY = (
    Verdict.REGRESSED,
    Verdict.ERROR,
    Verdict.NOT_COMPARABLE,
    Verdict.INCONCLUSIVE,
    Verdict.NO_BASELINE,
    Verdict.IMPROVED,
)
AP_COLUMNS = ("mAP", "AP50", "AP75", "APs", "APm", "APl")
LEADING_LINES, LEADING_CHANGES = 3, 4


class Grid(NamedTuple):
    headers: list[str]
    rows: list[list[str]]


@dataclass(frozen=True)
class Summary:
    runs: Sequence[Run]

    @cached_property
    def results(self) -> list[AnyResult]:
        """The most urgent first."""
        return sorted(results_of(self.runs), key=lambda each: (*URGENCY, each.verdict).index(each.verdict))

    @cached_property
    def entries(self) -> list[Entry]:
        return entries(results_of(self.runs))

    @property
    def failures(self) -> list[AnyResult]:
        return [each for each in self.results if not each.is_green]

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

    @property
    def faults(self) -> list[str]:
        """Of the runs, that no case shows."""
        lines = []
        for run in self.runs:
            if not run.results:
                lines.append("A run has no cases.")
            elif run.status is None:
                lines.append("A run did not reach its end.")
            elif run.status and all(each.is_green for each in run.results):
                lines.append(f"pytest exited with status {run.status}, because of another test or assertion.")
        return list(dict.fromkeys(lines))

    @property
    def gaps(self) -> list[str]:
        """The suite's cases that no run on their machine selected."""
        ran = {(each.machine, f"{each.kind} {each.case}") for each in self.results}
        missing = (
            name
            for run in self.runs
            for name in run.left_out
            if not any((each.machine, name) in ran for each in run.results)
        )
        return list(dict.fromkeys(missing))

    @property
    def notices(self) -> list[str]:
        gaps = [f"Not selected: {listing(self.gaps, 4)}."] if self.gaps else []
        return list(dict.fromkeys([*self.faults, *(line for run in self.runs for line in notices(run)), *gaps]))

    @property
    def origins(self) -> list[str]:
        def origin(run: Run) -> str:
            commit, _, edited = (run.commit or "").partition("+")
            against = f"against {run.reference}" if run.reference else "against stored baselines"
            return (
                ", ".join(
                    filter(
                        None,
                        [
                            run.started,
                            commit and f"commit {commit}" + " with uncommitted changes" * bool(edited),
                            against,
                        ],
                    )
                )
                if run.started
                else "stored baselines"
            )

        return list(dict.fromkeys(map(origin, self.runs)))

    def verdicts(self) -> Grid:
        rows = [[*verdict_row(each), each.machine] for each in self.results]
        return Grid(["case", "baseline", "now", "change", "verdict", "machine"], rows)

    def models_on(self, machine: str) -> Grid:
        own = [each for each in self.entries if each.machine == machine]
        sizes, rows = sorted({each.batch_size for each in own}), []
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
                    *(points(scores.get(key)) for key in AP_COLUMNS),
                    number(size),
                    *times,
                ]
            )
        timed = (header for size in sizes for header in (f"ms at {size}", f"images/s at {size}"))
        return Grid(["model", *AP_COLUMNS, "MiB", *timed], rows)

    def models_at(self, batch_size: int) -> Grid:
        own = {(each.model, each.machine): each for each in self.entries if each.batch_size == batch_size}
        rows = []
        for model in dict.fromkeys(model for model, _ in own):
            first = next(each for each in own.values() if each.model == model)
            times = [" / ".join(_times(own.get((model, machine)))).removesuffix(" / -") for machine in self.machines]
            rows.append([first.name, points(first.mAP), number(first.size_mib), *times])
        return Grid(["model", "mAP", "MiB", *(f"{machine}: ms / images a second" for machine in self.machines)], rows)


def gist(result: AnyResult) -> Iterator[str]:
    """The few lines of an explanation that give the finding and its cause."""
    lines = [line for each in result.explanation for line in each.splitlines()]
    end = lines.index(WHAT_CHANGED) if WHAT_CHANGED in lines else len(lines)
    yield from [line for line in lines[:end] if not line.startswith(" ")][:LEADING_LINES]
    if changes := [line.strip() for line in itertools.takewhile(lambda line: line.startswith(" "), lines[end + 1 :])]:
        yield f"{WHAT_CHANGED} {listing(changes, LEADING_CHANGES)}"


def _times(entry: Entry | None) -> list[str]:
    if entry is None or entry.speed is None:
        return ["out of memory" if entry and entry.out_of_memory else "-", "-"]
    return [number(entry.ms), number(entry.speed.figures.images_per_second)]
