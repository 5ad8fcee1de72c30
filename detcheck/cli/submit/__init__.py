"""`detcheck submit`: a suite spread over Slurm, a job for each model on each target, and merged into one run."""

import itertools
import shutil
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
from rich.console import Console

from detcheck.cli.submit import slurm
from detcheck.cli.submit.preparing import PYTEST, collect, fetch_weights
from detcheck.cli.submit.slurm import Resources, Target
from detcheck.errors import DetcheckError
from detcheck.files import digest, read_bytes, write_output
from detcheck.locks import held
from detcheck.measure.hardware import Hardware
from detcheck.report import notices
from detcheck.report.console import Terminal
from detcheck.report.progress import Update, progress
from detcheck.report.terminal import closing
from detcheck.store.earlier_runs import discard, set_aside
from detcheck.store.results import label
from detcheck.store.run import Run, is_unfinished, is_whole, read_run, results_of, write_run
from detcheck.suite import load_suite
from detcheck.verdict.checks import is_green
from detcheck.verdict.runs import faults, merged_status

POLL_S = 1, 30  # at first, and at most


class Job(msgspec.Struct):
    id: str
    target: Target
    model: str
    file: str


class Ledger(msgspec.Struct):
    """What has been sent. It is written after each job, so that the command can be stopped at any time."""

    inputs: str  # a digest of all that the results depend on
    folder: str
    jobs: list[Job] = []


@dataclass(frozen=True)
class Submission:
    suite: Path
    arguments: Sequence[str]  # pytest's
    targets: Sequence[Target]
    resources: Resources
    folder: Path

    def run(self, output: Path, resume: bool) -> bool:
        """Return whether every case is green."""
        self.folder.mkdir(parents=True, exist_ok=True)
        write_output(self.folder / ".gitignore", b"*\n")
        with held(self.folder / "lock", self._refuse), progress(Console(stderr=True), "submit", 0) as update:
            planned = collect(self._options, self.folder / "plan.json")
            ledger = self._ledger(planned, resume)
            set_aside(output)
            self._send(planned, ledger, update)
            _wait(ledger, update)
        merged = self._merged(planned, ledger)
        write_run(merged, output)
        if is_whole(merged):
            discard(output)
        _show(merged, output)
        return merged.status == 0

    def _refuse(self, _: int) -> None:
        raise DetcheckError(f"Another `detcheck submit` is using {self.folder}. Give this one its own --folder.")

    @property
    def _options(self) -> list[str]:
        device = ["--detcheck-device=cuda:0"] * (self.resources.gpu or any(each.gpu_type for each in self.targets))
        return [*self.arguments, f"--detcheck-suite={self.suite.resolve()}", *device]

    def _ledger(self, planned: Run, resume: bool) -> Ledger:
        path, state = self.folder / "ledger.json", (planned.commit, self._options, self.targets)
        inputs = digest(repr(state).encode(), read_bytes(self.suite))
        try:
            earlier = msgspec.json.decode(read_bytes(path), type=Ledger) if path.exists() else None
        except msgspec.DecodeError as error:
            raise DetcheckError(f"{path} is damaged: {error}. Delete it to start anew.") from None
        if resume and earlier is not None:
            if earlier.inputs != inputs:
                raise DetcheckError(
                    "The code, the suite or the arguments have changed since that submission. Drop --resume."
                )
            return earlier
        if earlier is not None and (live := {job.id for job in earlier.jobs} & slurm.queued()):
            raise DetcheckError(
                f"Jobs of the last submission are still queued. Add --resume, or: scancel {' '.join(sorted(live))}"
            )
        return Ledger(inputs, tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=self.folder.resolve()))

    def _send(self, planned: Run, ledger: Ledger, update: Update) -> None:
        live = slurm.queued() if ledger.jobs else set()
        busy = {(job.target, job.model) for job in ledger.jobs if job.id in live}
        waiting: dict[tuple[Target, str], list[str]] = {}
        for target in self.targets:
            for name, test in _merged_on(target, planned, ledger).tests.items():
                if test.outcome is None and (target, test.model) not in busy:
                    waiting.setdefault((target, test.model), []).append(name)
        models = load_suite(self.suite)
        needed = {name for _, name in waiting}
        needed |= {model.settings.parent or name for name, model in models.items() if name in needed}
        for note in fetch_weights([each for each in models.values() if each.name in needed], Path.cwd(), update):
            Terminal(stderr=True).out(note)
        for (target, model), tests in waiting.items():
            file = str(Path(ledger.folder) / f"run-{len(ledger.jobs) + 1}.json")
            write_output(chosen := Path(file).with_suffix(".txt"), "\n".join(tests).encode())
            command = [
                *PYTEST,
                *self._options,
                f"--detcheck-json={file}",
                f"--detcheck-tests={chosen}",
                "-p",
                "no:cacheprovider",
            ]
            number = slurm.start(command, Path.cwd(), model, target, self.resources, Path(ledger.folder))
            ledger.jobs.append(Job(number, target, model, file))
            write_output(self.folder / "ledger.json", msgspec.json.encode(ledger))

    def _merged(self, planned: Run, ledger: Ledger) -> Run:
        runs = {target: _merged_on(target, planned, ledger) for target in self.targets}
        tests = {f"{name} on {target}": test for target, run in runs.items() for name, test in run.tests.items()}
        merged = msgspec.structs.replace(planned, tests=tests, results=results_of(list(runs.values())))
        return msgspec.structs.replace(merged, status=merged_status(merged))


def _merged_on(target: Target, planned: Run, ledger: Ledger) -> Run:
    """All that this target's jobs finished, on the code that was submitted."""
    merged, why = msgspec.structs.replace(planned, tests=dict(planned.tests), results=list(planned.results)), {}
    for job in (each for each in ledger.jobs if each.target == target):
        log = Path(ledger.folder) / f"{job.id}_0_log.out"
        why[job.model] = f"Job {job.id} on {target} ended before this case did. Its log is {log}."
        run = read_run(Path(job.file)) if Path(job.file).exists() else Run(commit=planned.commit)
        if run.commit not in (planned.commit, None):  # a node may have no git
            why[job.model] = (
                f"The checkout changed while job {job.id} waited: it ran {run.commit}, not {planned.commit}."
            )
            continue
        merged.tests |= {name: test for name, test in run.tests.items() if test.outcome}
        for result in itertools.filterfalse(is_unfinished, run.results):
            merged.add(result)
    lost = Hardware("", 1, None, str(target))
    merged.results = [
        msgspec.structs.replace(each, explanation=(why.get(each.model, ""),), hardware=lost)
        if is_unfinished(each)
        else each
        for each in merged.results
    ]
    return merged


def _wait(ledger: Ledger, update: Update) -> None:
    ids, pause = {job.id for job in ledger.jobs}, float(POLL_S[0])
    while left := ids & slurm.queued():
        update("jobs ended", len(ids) - len(left), len(ids))
        time.sleep(pause := min(1.05 * pause, POLL_S[1]))


def _show(run: Run, file: Path) -> None:
    for each in run.results:
        if not is_green(each.verdict):
            Terminal().out(f"{label(each)} on {each.machine}\n{each.verdict}: " + "\n".join(each.explanation) + "\n")
    print(*closing(run, [str(file)], shutil.get_terminal_size().columns, Console().is_terminal), sep="\n")
    for line in notices.faults(faults([run])):
        Terminal().out(line)
    for name in (name for name, test in run.tests.items() if test.outcome == "failed"):
        print(f"FAILED {name}")
    if any(test.outcome is None for test in run.tests.values()):
        print("To send only the unfinished cases again, add --resume.")
