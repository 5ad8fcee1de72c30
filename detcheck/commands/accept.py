"""`detcheck accept`: a saved run's measurements become the baselines."""

import fnmatch
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
from rich.console import Console

from detcheck.errors import DetcheckError
from detcheck.files import read_bytes
from detcheck.report.explain import crept
from detcheck.report.results import AccuracyResult, AnyResult, ErrorResult, SpeedResult, label
from detcheck.report.run import Run, read_run, results_of
from detcheck.report.scores import table
from detcheck.report.terminal import verdict_row, wide_console
from detcheck.store import anchors
from detcheck.store.folder import Slot, Store
from detcheck.suite import load_suite
from detcheck.text import counted, listing
from detcheck.verdict import Verdict
from detcheck.verdict.budgets import differences

Measured = SpeedResult | AccuracyResult


@dataclass(frozen=True)
class Choice:
    pattern: str = "*"
    passing_too: bool = False
    reset_anchor: bool = False
    remove_orphans: bool = False


@dataclass(frozen=True)
class Update:
    result: Measured
    slot: Slot[Any]
    baseline: Any
    what: str
    measures: bool  # or it only changes the budgets or the anchor of the stored one


def accept(paths: Sequence[Path], folder: Path | None, choice: Choice, dry_run: bool) -> None:
    """Everything is checked before anything is written."""
    runs = [read_run(path) for path in paths]
    store = Store(folder or _recorded_folder(runs))
    chosen = [
        each for each in results_of(runs) if fnmatch.fnmatchcase(f"{each.kind} {each.case}", f"*{choice.pattern}*")
    ]
    if not chosen:
        raise DetcheckError(f"No case of the run fits {choice.pattern!r}.")
    usable = [each for each in chosen if each.acceptable and not isinstance(each, ErrorResult)]
    if not (usable or choice.remove_orphans) and any(run.reference for run in runs):
        raise DetcheckError("A side-by-side run measures no baselines. Run once without --detcheck-against.")
    if not store.folder.is_dir() and any(each.replaces for each in usable):
        raise DetcheckError(
            f"There is no {store.folder} here. Run this in pytest's root directory, or give --baselines."
        )
    updates = _updates(store, usable, choice)
    orphans = _orphans(store, runs) if choice.remove_orphans else []
    console = wide_console(chosen)
    if updates:
        rows = (
            [*verdict_row(each.result), each.what, each.slot.target.relative_to(store.folder).as_posix()]
            for each in updates
        )
        console.print(table("", ["case", "baseline", "now", "change", "verdict", "takes", "file"], rows))
    if not dry_run:
        # Read first, since one save may remove detections that another names.
        for each, packed in [(each, _detections(each)) for each in updates]:
            store.save(each.slot, each.baseline, packed)
        for model in orphans:
            store.remove(model)
    refused = [each for each in chosen if not (each.acceptable or each.is_green)]
    _conclude(console, store, len(updates), orphans, refused, dry_run)


def _recorded_folder(runs: Sequence[Run]) -> Path:
    """A run may come from anywhere, so it can name only a folder below this one."""
    written = {run.baselines or "baselines" for run in runs}
    folder = Path(min(written))
    if len(written) > 1 or folder.anchor or ".." in folder.parts:
        raise DetcheckError(f"The run's baselines were in {listing(sorted(written))}. Name the folder: --baselines DIR")
    return folder


def _updates(store: Store, results: Sequence[Measured], choice: Choice) -> list[Update]:
    updates: dict[Path, Update] = {}
    for update in (each for result in results for each in _update(store, result, choice)):
        # Like cards share a file, and so does all hardware for accuracy. Measurements hold the budgets too.
        first = updates.setdefault(update.slot.target, update)
        if update.measures and not first.measures:
            updates[update.slot.target] = update
        elif update.measures and (differing := _other_code(first, update)):
            raise DetcheckError(
                f"Two runs give {update.slot.target}, and they differ in: {listing(differing)}.\n"
                "Nothing was accepted. Give only the run that you mean."
            )
    if stale := [each for each in updates.values() if each.slot.digest != each.result.replaces]:
        raise DetcheckError(
            f"These baselines have changed since the run: {listing([str(each.slot.source) for each in stale], 4)}.\n"
            "Nothing was accepted. Measure again, against the present ones."
        )
    for each in updates.values():
        for found in anchors.creep(each.baseline):
            raise DetcheckError(
                f"{label(each.result)}: {crept(found)}\nNothing was accepted. If this is intended, add --reset-anchor."
            )
    return list(updates.values())


def _other_code(first: Update, second: Update) -> list[str]:
    """Two machines may differ in anything but the project's own files."""
    same_machine = first.result.machine == second.result.machine
    changed = differences(first.baseline.under_test, second.baseline.under_test)
    return [name for name in changed if same_machine or name.startswith(("code ", "file "))]


def _update(store: Store, result: Measured, choice: Choice) -> Iterator[Update]:
    new: Any = result.measured
    if new is None:
        return
    slot: Slot[Any] = (store.speed if isinstance(result, SpeedResult) else store.accuracy)(
        result.model, result.batch_size, new.hardware
    )
    old, seen = slot.baseline, slot.digest == result.replaces
    accepted = old is not None and not seen and msgspec.structs.replace(old, anchors=new.anchors) == new
    measures = old is None or not (accepted or (result.verdict == Verdict.PASS and not choice.passing_too))
    alone = ", for this hardware alone" * (slot.target != slot.source)
    what = ["new" if old is None else f"measurements{alone}"] * measures
    if old is not None and not measures:  # taking every passing run's numbers would only add noise
        what += ["budgets"] * (bool(old.budgets) and old.budgets != new.budgets)
        slot, new = Slot(old, slot.source, slot.source), msgspec.structs.replace(old, budgets=new.budgets)
    # A passing case keeps its anchor unless it was asked for, so that accepting one loss hides no other creep.
    asked = choice.passing_too or choice.pattern != "*" or result.verdict != Verdict.PASS
    if choice.reset_anchor and asked and any(each.drift for each in new.anchors.values()):
        new, what = anchors.reset(new), [*what, "anchor"]
    if what:
        yield Update(
            msgspec.structs.replace(result, replaces=slot.digest) if accepted else result,
            slot,
            new,
            ", ".join(what),
            measures,
        )


def _detections(update: Update) -> bytes | None:
    if not (update.measures and isinstance(update.result, AccuracyResult) and update.baseline.detections):
        return None
    kept = update.slot.source.with_name(update.baseline.detections)
    return update.result.detections or (read_bytes(kept) if kept.is_file() else None)


def _orphans(store: Store, runs: Sequence[Run]) -> list[str]:
    present = store.models()
    named = {name: state for run in runs for name, state in run.orphans.items() if name.partition("/")[0] in present}
    listed = [name for name, state in named.items() if state and store.baselines(name)]
    if changed := [name for name in listed if store.state(name) != named[name]]:
        raise DetcheckError(f"The baselines of {listing(changed)} have changed since the run. Nothing was accepted.")
    for name in listed:
        suite = store.baselines(name)[0].suite or ""
        if Path(suite).is_file() and name not in store.orphans(suite, load_suite(Path(suite))):
            raise DetcheckError(f"{name} is back in {suite}. Nothing was accepted.")
    return listed


def _conclude(
    console: Console, store: Store, updates: int, orphans: Sequence[str], refused: Sequence[AnyResult], dry_run: bool
) -> None:
    lines = [f"{'Would write' if dry_run else 'Wrote'} {counted(updates, 'baseline')} in {store.folder}."]
    if orphans:
        lines.append(f"{'Would delete' if dry_run else 'Deleted'} the baselines of {listing(orphans, len(orphans))}.")
    if not (updates or orphans):
        lines = ["There is nothing to accept. --all takes the cases that passed too."]
    lines += [f"Not accepted: {label(each)}, {each.verdict}: {' '.join(each.explanation[:1])}" for each in refused]
    console.out(*lines, sep="\n", highlight=False)
