"""The sentences in which a verdict explains itself."""

import statistics
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from detcheck.measure.accuracy import AccuracyPass
from detcheck.measure.figures import SpeedFigures, samples_ms
from detcheck.measure.speed import Trial, Trials
from detcheck.report.scores import number, points
from detcheck.report.terminal import interval
from detcheck.store.anchors import TIME, Creep
from detcheck.text import counted, listing
from detcheck.verdict.budgets import differences
from detcheck.verdict.change import Change, Statistic, resolution

WHAT_CHANGED = "What changed:"
MOST_LINES = 12
NOTABLE_LEEWAY = 0.005


def changed_around(before: Mapping[str, str], now: Mapping[str, str]) -> Iterator[str]:
    changed = [f"  {name}: {old or 'none'} -> {new or 'none'}" for name, (old, new) in differences(before, now).items()]
    yield WHAT_CHANGED if changed else "The recorded code, weights, settings and libraries are the same."
    yield from changed[:MOST_LINES]
    if len(changed) > MOST_LINES:
        yield f"  and {len(changed) - MOST_LINES} more"


def crept(found: Creep) -> str:
    name, anchor = found.name, found.anchor
    if name == TIME:
        moved = f"Since its anchor of {number(anchor.value)} ms, the mean call is {anchor.drift:.1%} slower in all"
        return f"{moved}; `{found.budget}` allows {found.allowed:.1%}."
    moved = f"Since its anchor of {points(anchor.value)}, {name} is {anchor.drift:.2f} points worse in all"
    return f"{moved}; `{found.budget}` allows {found.allowed:g}."


def protocol_mismatch(before: Mapping[str, str], now: Mapping[str, str]) -> str:
    return f"The baseline was measured with other {' and other '.join(differences(before, now))}."


def slowdowns(changes: Mapping[Statistic, Change], tolerances: Mapping[Statistic, float]) -> Iterator[str]:
    for statistic, change in changes.items():
        word = "slower" if change.estimate > 0 else "faster"
        yield f"The {statistic} call is {word}: {interval(change)}; the budget is {tolerances[statistic]:+.1%}."


def resolved(trials: Sequence[Trial], tolerance: float) -> str:
    smallest = resolution(trials)
    coarse = " That is coarse for the budget: raise `time_budget` or quieten the machine, and save again."
    return f"{len(trials)} processes resolve a slowdown of {smallest:.1%}." + coarse * (smallest > 2 * tolerance)


def memory_growth(grown: Mapping[str, tuple[float, float]], budget: float) -> Iterator[str]:
    for name, (old, new) in grown.items():
        yield f"Peak {name} grew from {number(old)} to {number(new)} MiB; the budget is {budget:+.1%}."


def slowed_part(before: SpeedFigures, now: SpeedFigures, change: Change) -> Iterator[str]:
    if (now.mean_ms / now.p50_ms) / (before.mean_ms / before.p50_ms) - 1 > change.estimate / 2 > 0:
        yield (
            f"Some calls stall: the median is {number(now.p50_ms)} ms, p95 {number(now.p95_ms)} ms and the slowest "
            f"{number(now.max_ms)} ms, against {number(before.p50_ms)}, {number(before.p95_ms)} and "
            f"{number(before.max_ms)} before."
        )
    elif before.stages and now.stages:
        # As shares of the call, so that the machine's own speed drops out.
        scale = (1 + change.estimate) * sum(before.stages.values()) / sum(now.stages.values())
        stage = max(now.stages, key=lambda name: scale * now.stages[name] - before.stages[name])
        times = (f"{name} {number(ms)} -> {number(now.stages[name])} ms" for name, ms in before.stages.items())
        yield f"The stage that slowed down most is {stage} ({', '.join(times)})."


def machine_state(change: Change, not_corrected_for: Sequence[str]) -> Iterator[str]:
    if change.machine is None:
        return
    control = f"The control workload's time changed by {change.machine:+.1%}"
    if not_corrected_for:
        yield f"{control}. It corrects nothing, because it shares these changes: {listing(not_corrected_for)}."
        yield "--detcheck-against-python tells an upgrade from a slow machine. Save again once it is accepted."
    else:
        yield f"{control}. That is the machine's part, and has been taken out."
    if change.leeway >= NOTABLE_LEEWAY:
        yield (
            f"Other programs could explain {change.leeway:.1%} of a slowdown here. --detcheck-against=REF is not "
            "affected by them."
        )


def disturbances(trials: Trials) -> Iterator[str]:
    yield from dropped_samples(trials.dropped)
    if not trials.model:
        return
    means = [statistics.fmean(samples_ms([each])) for each in trials.model]
    spread = f"{number(min(means))} to {number(max(means))} ms"
    yield f"The mean call of {counted(len(means), 'process')} ranged from {spread}."
    lost = sum(lap.others_ms for each in trials.model for batch in each.laps for lap in batch)
    if (share := lost / sum(samples_ms(trials.model))) >= 0.01:
        yield f"Other programs took {share:.0%} of the model's time on the CPU."


def card_state(trials: Trials) -> Iterator[str]:
    if clocks := [clock for card in trials.cards for clock in card.clocks_mhz]:
        capped = ", at its power cap at times" if any(card.at_power_cap for card in trials.cards) else ""
        yield f"The GPU ran at {min(clocks)} to {max(clocks)} MHz{capped}."


def dropped_samples(dropped: Counter[str]) -> Iterator[str]:
    for cause, count in dropped.items():
        yield f"Dropped {counted(count, 'sample')} because of {cause}."


def held_out(images: int) -> Iterator[str]:
    if images:
        yield f"Not scored: {counted(images, 'image')} that calibrated INT8. `calibration_data` spares them."


def class_coverage(now: AccuracyPass) -> Iterator[str]:
    if now.classes.data_only:
        yield f"These classes score zero, because the model lacks them: {listing(now.classes.data_only, most=20)}."
    if now.classes.model_only:
        classes, detections = (
            counted(len(now.classes.model_only), "class"),
            counted(now.reported.left_out, "detection"),
        )
        yield f"Left out, because the data set lacks them: {classes} of the model, with {detections}."
