"""`detcheck accept`: a saved run's measurements become the baselines, or its losses against a revision are accepted."""

import fnmatch
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec
from rich.console import Console

from detcheck.errors import DetcheckError
from detcheck.files import read_bytes
from detcheck.report.checks import sentence
from detcheck.report.scores import table
from detcheck.report.terminal import verdict_row, wide_console
from detcheck.store.acceptances import Acceptance
from detcheck.store.checks import Verdict
from detcheck.store.folder import Slot, Store
from detcheck.store.results import AccuracyResult, AnyResult, ErrorResult, SpeedResult, label
from detcheck.store.run import Run, read_run, results_of
from detcheck.suite import load_suite
from detcheck.text import counted, listing
from detcheck.verdict import anchors
from detcheck.verdict.acceptance import joined
from detcheck.verdict.budgets import Budgets
from detcheck.verdict.checks import is_green
from detcheck.verdict.runs import code_differences
from detcheck.verdict.saving import is_renewed

Measured = SpeedResult | AccuracyResult


@dataclass(frozen=True)
class Choice:
    pattern: str = "*"
    passing_too: bool = False
    reset_anchor: bool = False
    remove_orphans: bool = False
    reason: str | None = None


@dataclass(frozen=True)
class Update:
    result: Measured
    slot: Slot[Any]
    baseline: Any
    what: str
    measures: bool  # or it only changes the budgets or the anchor of the stored one


def accept(paths: Sequence[Path], folder: Path | None, choice: Choice, dry_run: bool) -> None:
    """Write what the runs ask for. Everything is checked before anything is written."""
    runs = [read_run(path) for path in paths]
    store = _store(folder or _recorded_folder(runs), runs)
    chosen = [
        each for each in results_of(runs) if fnmatch.fnmatchcase(f"{each.kind} {each.case}", f"*{choice.pattern}*")
    ]
    if not chosen:
        raise DetcheckError(f"No case of the run fits {choice.pattern!r}.")
    usable = [each for each in chosen if each.acceptable and not isinstance(each, ErrorResult)]
    losses = _losses(store, chosen, choice.reason)
    if not (usable or losses or choice.remove_orphans) and any(run.reference for run in runs):
        if any(each.acceptance for each in chosen):
            raise DetcheckError('A loss against a revision needs a reason, for reviewers to see. Add --reason "why".')
        raise DetcheckError(
            "This side-by-side run has no loss to accept, and measures no baselines. "
            "For those, run once without --detcheck-against."
        )
    misplaced = any(each.replaces for each in usable) or (losses and folder is None and not _is_root(runs))
    if not store.folder.is_dir() and misplaced:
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
        for path, acceptance in losses.items():
            store.save_acceptance(path, acceptance)
        for model in orphans:
            store.remove(model)
    refused = [
        each for each in chosen if not (each.acceptable or (losses and each.acceptance) or is_green(each.verdict))
    ]
    _conclude(console, store, len(updates), losses, orphans, refused, dry_run)


def _store(folder: Path, runs: Sequence[Run]) -> Store:
    """Find pytest's root directory from the folder, so that other suites' baselines are recognised."""
    inside = Path(runs[0].baselines or "baselines").parts
    parts = folder.absolute().parts
    return Store(folder, root=Path(*parts[: -len(inside)]) if inside and parts[-len(inside) :] == inside else Path())


def _is_root(runs: Sequence[Run]) -> bool:
    return all(Path(run.suite).is_file() for run in runs if run.suite)


def _losses(store: Store, results: Sequence[AnyResult], reason: str | None) -> dict[Path, Acceptance]:
    """Return the files that would let the results' losses against a revision through."""
    if reason is None:
        return {}
    if not reason.strip():
        raise DetcheckError("The reason is empty. Say why the loss is intended.")
    losses: dict[Path, Acceptance] = {}
    for result in results:
        if result.acceptance:
            acceptance = msgspec.structs.replace(
                result.acceptance, reason=reason.strip().encode(errors="replace").decode()
            )
            path = store.acceptance_path(result.model, acceptance)
            losses[path] = joined(losses.get(path, acceptance), acceptance)
    if not losses:
        failed = [f"{label(each)} is {each.verdict}" for each in results if not is_green(each.verdict)]
        raise DetcheckError(
            "--reason accepts a measured loss against a revision, and this run has none to accept"
            + (f": {listing(failed, 4)}." if failed else ".")
        )
    return losses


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
        elif update.measures and first.baseline.suite != update.baseline.suite:
            raise DetcheckError(
                f"Two suites have a new model named {update.result.model}. Nothing was accepted. "
                "Accept their runs one after the other."
            )
        elif update.measures and (differing := code_differences(first.baseline, update.baseline)):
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
        for found in anchors.past_totals(each.baseline):
            advice = "Nothing was accepted. If this is intended, add --reset-anchor."
            raise DetcheckError(f"{label(each.result)}: {sentence(found)}\n{advice}")
    return list(updates.values())


def _update(store: Store, result: Measured, choice: Choice) -> Iterator[Update]:
    new: Any = result.measured
    if new is None:
        return
    store = replace(store, suite=new.suite)
    find: Any = store.speed if isinstance(result, SpeedResult) else store.accuracy
    slot: Slot[Any] = find(result.model, result.batch_size, new.hardware)
    old, seen = slot.baseline, slot.digest == result.replaces
    if old is not None and result.verdict == Verdict.NOT_COMPARABLE and not result.checks:
        new = anchors.carried(old, new)  # a run of version 0.1.0 restarted the anchors here
    accepted = old is not None and not seen and msgspec.structs.replace(old, anchors=new.anchors) == new
    renewed = choice.passing_too or is_renewed(result.verdict, old, new)
    measures = old is None or (renewed and not accepted)
    what = []
    if old is None:
        what.append("new")
    elif measures:
        what.append("measurements" if slot.target == slot.source else "measurements, in a file of its own")
    elif slot.target.parent != slot.source.parent:  # another suite's baseline keeps its own budgets and anchors
        return
    else:
        if old.budgets and Budgets.from_stored(old.budgets) != Budgets.from_stored(new.budgets):
            what.append("budgets")
        slot, new = Slot(old, slot.source, slot.source), msgspec.structs.replace(old, budgets=new.budgets)
    # A passing case keeps its anchor unless it was asked for, so that accepting one loss hides no other creep.
    if choice.reset_anchor and (renewed or choice.pattern != "*") and any(each.drift for each in new.anchors.values()):
        new, what = anchors.reset(new), [*what, "anchor"]
    if what:
        met = msgspec.structs.replace(result, replaces=slot.digest) if accepted else result
        yield Update(met, slot, new, ", ".join(what), measures)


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
        if Path(suite).is_file() and name not in replace(store, suite=suite).orphans(load_suite(Path(suite))):
            raise DetcheckError(f"{name} is back in {suite}. Nothing was accepted.")
    return listed


def _conclude(
    console: Console,
    store: Store,
    updates: int,
    losses: Mapping[Path, Acceptance],
    orphans: Sequence[str],
    refused: Sequence[AnyResult],
    dry_run: bool,
) -> None:
    wrote, lines = "Would write" if dry_run else "Wrote", []
    if updates:
        lines.append(f"{wrote} {counted(updates, 'baseline')} in {store.folder}.")
    for path, acceptance in losses.items():
        lines += [
            f"{wrote} {path}. Commit it with the change. It accepts:",
            *(f"  {sentence(loss)}" for loss in acceptance.losses),
        ]
    if orphans:
        lines.append(f"{'Would delete' if dry_run else 'Deleted'} the baselines of {listing(orphans, len(orphans))}.")
    lines = lines or ["There is nothing to accept. --all takes the cases that passed too."]
    lines += [f"Not accepted: {label(each)}, {each.verdict}: {' '.join(each.gist[:1])}" for each in refused]
    console.out(*lines, sep="\n")
