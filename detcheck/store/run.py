"""A whole run as a file. Every version that was released must stay readable."""

import itertools
from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec

from detcheck.errors import DetcheckError
from detcheck.files import read_text, write_output
from detcheck.store.baselines import AccuracyBaseline, SpeedBaseline
from detcheck.store.checks import Verdict
from detcheck.store.folder import Store, model_of
from detcheck.store.results import AccuracyResult, AnyResult, ErrorResult, SpeedResult
from detcheck.text import listing

VERSION = 1


class GateTest(msgspec.Struct):
    """One of pytest's tests. A case may have several, and each may assert more than the gate does."""

    model: str
    outcome: str | None = None  # passed, failed or skipped, once it has run


class Run(msgspec.Struct, kw_only=True):
    run_version: int = VERSION
    started: str | None = None  # UTC
    commit: str | None = None
    reference: str | None = None  # the revision or environment of a side-by-side run
    suite: str | None = None  # its file, from pytest's root directory
    baselines: str | None = None  # their folder, from pytest's root directory
    status: int | None = None  # pytest's; unknown until it ends
    left_out: list[str] = []  # the suite's cases that were not selected
    # What has left the suite, as MODEL or MODEL/speed-b1, with a digest of its baselines if they name this suite.
    orphans: dict[str, str | None] = {}
    dropped: list[str] = []  # the cases that only the revision's suite has
    tests: dict[str, GateTest] = {}  # by pytest's id
    results: list[AnyResult] = []

    def add(self, result: AnyResult) -> None:
        """In the place of its case's entry, if that is unfinished."""
        same = (
            at
            for at, each in enumerate(self.results)
            if (each.kind, each.case) == (result.kind, result.case) and is_unfinished(each)
        )
        place = next(same, len(self.results))
        self.results[place : place + 1] = [result]


class _Header(msgspec.Struct):
    run_version: int | None = None


def is_unfinished(result: AnyResult) -> bool:
    return isinstance(result, ErrorResult) and result.unfinished


def is_whole(run: Run) -> bool:
    """Say whether every case reached its end, and at least one was measured."""
    return not any(map(is_unfinished, run.results)) and not all(isinstance(each, ErrorResult) for each in run.results)


def write_run(run: Run, path: Path) -> None:
    write_output(path, msgspec.json.encode(run))


def read_run(path: Path) -> Run:
    text = read_text(path)
    try:
        version = msgspec.json.decode(text, type=_Header).run_version
        if version is None:
            raise DetcheckError(f"{path} is not a run. `pytest benchmarks --detcheck-json=FILE` writes one.")
        if version != VERSION:
            raise DetcheckError(
                f"The run {path} has format version {version}; this detcheck reads {VERSION}. Upgrade it."
            )
        run = msgspec.json.decode(text, type=Run)
    except (msgspec.DecodeError, RecursionError) as error:
        raise DetcheckError(f"{path} is not a whole run: {error}.") from None
    run.results = [result if result.gist else _with_gist(result) for result in run.results]
    return run


def _with_gist(result: AnyResult) -> AnyResult:
    """Migrate a result that was stored with only its full explanation."""
    lines, heading = "\n".join(result.explanation).splitlines(), "What changed:"
    end = lines.index(heading) if heading in lines else len(lines)
    gist = [line for line in lines[:end] if not line.startswith(" ")][:3]
    if changes := [line.strip() for line in itertools.takewhile(lambda line: line.startswith(" "), lines[end + 1 :])]:
        gist.append(f"{heading} {listing(changes, 4)}")
    return msgspec.structs.replace(result, gist=tuple(gist))


def stored_run(store: Store) -> Run:
    """A folder's baselines, as the run that would have recorded them."""
    results = [
        recorded(model_of(home), baseline) for home in sorted(store.models()) for baseline in store.baselines(home)
    ]
    if not results:
        raise DetcheckError(f"{store.folder} holds no baselines.")
    return Run(status=0, results=results)


def read_runs(paths: Iterable[Path]) -> list[Run]:
    return [stored_run(Store(path)) if path.is_dir() else read_run(path) for path in paths]


def results_of(runs: Sequence[Run]) -> list[AnyResult]:
    return [each for run in runs for each in run.results]


def recorded(model: str, baseline: SpeedBaseline | AccuracyBaseline) -> AnyResult:
    """Return the result of the case that saved this baseline."""
    size, device = baseline.protocol.get("batch size", ""), "cuda" if baseline.hardware.gpu else "cpu"
    if not size.isdecimal():
        raise DetcheckError(f"A baseline of {model} is damaged: its `protocol` has no batch size.")
    common = {
        "case": f"{model}-b{size}-{device}",
        "model": model,
        "batch_size": int(size),
        "device": device,
        "hardware": baseline.hardware,
        "verdict": Verdict.RECORDED,
        "untrained": baseline.under_test.get("weights") == "none",
        "measured": baseline,
    }
    if isinstance(baseline, SpeedBaseline):
        return SpeedResult(figures=baseline.figures, **common)  # type: ignore[arg-type]
    masks = baseline.masks.scores if baseline.masks else None
    return AccuracyResult(scores=baseline.scores, ap_by_class=baseline.ap_by_class, mask_scores=masks, **common)  # type: ignore[arg-type]
