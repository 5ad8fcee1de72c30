"""The sentences in which a speed verdict explains itself."""

import statistics
from collections import Counter
from collections.abc import Iterator, Sequence

from detcheck.measure.figures import SpeedFigures, samples_ms
from detcheck.measure.speed import Trial, Trials
from detcheck.report.checks import sentences
from detcheck.report.scores import number
from detcheck.store.baselines import MIN_TRIALS, SpeedBaseline
from detcheck.store.checks import Change, Check, Rule, Verdict
from detcheck.text import counted, listing
from detcheck.verdict.change import resolution
from detcheck.verdict.checks import differences, passes, worst
from detcheck.verdict.machine import too_coarse

NOTABLE_SHARE = 0.005


def explain(
    checks: Sequence[Check],
    before: SpeedBaseline | None,
    now: SpeedBaseline,
    change: Change | None,
    trials: Trials,
    elsewhere: Sequence[SpeedBaseline],
) -> Iterator[str]:
    """Say what the checks found, and then the evidence. `elsewhere` are other machines' baselines of a new case."""
    verdict = worst(checks)
    if elsewhere:
        machines = listing([baseline.hardware.speed_key for baseline in elsewhere])
        yield f"Times do not carry over from other hardware. This case has them for: {machines}."
    if verdict == Verdict.INCONCLUSIVE:
        yield (
            "The machine was too noisy to tell." if not _hides(change) else "The machine's state could hide a slowdown."
        )
    yield from sentences(checks)
    if before and change:
        if any((check.rule, check.verdict) == (Rule.TIME, Verdict.REGRESSED) for check in checks):
            yield from slowed_part(before.figures, now.figures, change)
        shared = [] if change.corrected else list(differences(before.control, now.control))
        if shared or not passes(verdict):
            yield from machine_state(change, shared)
        if not passes(verdict):
            yield from card_state(trials)
    if verdict == Verdict.INCONCLUSIVE and not _hides(change):
        yield from noisy(trials)[1:]
    else:
        yield from dropped_samples(trials.dropped)


def noisy(trials: Trials) -> list[str]:
    return ["The machine was too noisy to tell.", *disturbances(trials), "Raise `time_budget`, or quieten the machine."]


def notes(trials: Trials, on_gpu: bool, expected_out_of_memory: bool) -> Iterator[str]:
    if on_gpu and not trials.health.available:
        yield "NVML cannot find this card, so throttling and other users would go unnoticed."
    if expected_out_of_memory:
        yield "It fits here, although `expect_out_of_memory` says otherwise."


def resolved(trials: Sequence[Trial], tolerance: float) -> Iterator[str]:
    """Say how good a baseline these trials make."""
    if len(trials) < MIN_TRIALS:
        return
    yield f"This baseline can detect slowdowns of {(smallest := resolution(trials)):.1%} or more."
    if too_coarse(smallest, tolerance):
        yield "That is coarse for the budget: raise `time_budget` or quieten the machine, and save again."
    if (load := statistics.fmean(trial.lost_share * trial.cpu_share for trial in trials)) > tolerance:
        yield f"Other programs took {load:.0%} of the time, so runs on a quiet machine may be inconclusive against it."


def _hides(change: Change | None) -> bool:
    return change is not None and change.hidden >= max(NOTABLE_SHARE, change.high - change.estimate - change.hidden)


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
        yield f"{control}. Times were not adjusted for it, because these changed too: {listing(not_corrected_for)}."
        yield "--detcheck-against-python tells an upgrade from a slow machine. Save again once it is accepted."
    else:
        yield f"{control}. That is the machine's part, and has been taken out."
    if change.leeway >= NOTABLE_SHARE:
        yield (
            f"Other programs could explain {change.leeway:.1%} of a slowdown here. --detcheck-against=REF is not "
            "affected by them."
        )
    if change.hidden >= NOTABLE_SHARE:
        yield (
            f"The machine is faster or less busy than when the baseline was saved, which could hide "
            f"{change.hidden:.1%} more. Use --detcheck-against=REF, or save again while the machine is quiet."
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
