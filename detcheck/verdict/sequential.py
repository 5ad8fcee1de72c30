"""When to stop measuring, and what the evidence then says."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from detcheck.measure.speed import Trial
from detcheck.store.baselines import MIN_TRIALS
from detcheck.store.checks import Change, Verdict
from detcheck.verdict.change import Statistic, baseline_error

# The evidence is judged only at these counts, and once more when time runs out. Ten looks at 99.5% each keep
# either end of the interval right at least 95% of the time, however the run stops.
LOOKS = (MIN_TRIALS, 6, 9, 13, 19, 28, 42, 63, 95)
FIRST_STORED_LOOK = 9  # the control misses some moods of a host, which only a longer run outlasts
FIRST_RESTART = 13  # from this look on, an unclear case goes on with fresh imports
SUSPICION = 0.5  # of the tolerance
MIN_BASELINE_TRIALS = 8
MAX_BASELINE_TRIALS = 36
BASELINE_TRIALS_AN_IMPORT = 6
BASELINE_ERROR_SHARE = 1 / 5  # of the tolerance

Compare = Callable[[Sequence[Trial], Statistic], Change]


class Evidence(Protocol):
    def draw(self, needed: bool) -> Trial | None:
        """One more trial, or None once time is up. A `needed` one may run over."""

    def restart(self) -> None:
        """Make later trials independent of earlier ones."""


@dataclass(frozen=True)
class Decision:
    verdict: Verdict
    changes: dict[Statistic, Change]  # empty if too few trials were undisturbed
    trials: Sequence[Trial]  # those that the verdict rests on


def judge_change(change: Change, tolerance: float) -> Verdict:
    """Blame the code once "unchanged" is ruled out, and clear it once "twice the tolerance slower" is."""
    doubled = 2 * tolerance
    if change.estimate > tolerance:
        clear = change.low > 0 or change.high < doubled
        return Verdict.REGRESSED if clear and change.estimate - change.leeway > tolerance else Verdict.INCONCLUSIVE
    if change.high >= doubled or change.estimate + change.hidden > tolerance:
        return Verdict.INCONCLUSIVE
    return Verdict.IMPROVED if change.estimate + change.hidden < -tolerance and change.high < 0 else Verdict.PASS


def decide(
    evidence: Evidence,
    compare: Compare,
    tolerances: Mapping[Statistic, float],
    first_look: int = LOOKS[0],
    least_trials: int = LOOKS[0],
) -> Decision:
    """Measure until the answer is clear. Anything suspicious is settled by the best of three independent rounds.

    Each round has `least_trials`, even when time is up.
    """
    rounds: list[Decision] = []
    while True:
        rounds.append(decision := _measure_until_clear(evidence, compare, tolerances, first_look, least_trials))
        if not decision.changes:
            return replace(rounds[0], verdict=Verdict.INCONCLUSIVE)
        if len(rounds) == 1 and (decision.verdict == Verdict.INCONCLUSIVE or _worst(decision, tolerances) <= SUSPICION):
            return decision
        slower = _worst(decision, tolerances) > 1
        agreeing = [each for each in rounds if (_worst(each, tolerances) > 1) == slower]
        if len(agreeing) == 2:
            break
        evidence.restart()
    # All the trials give the narrowest interval, unless a round that was outvoted drags it along.
    pooled = _look([trial for each in rounds for trial in each.trials], compare, tolerances)
    clear = (each for each in (pooled, *reversed(agreeing)) if each.verdict != Verdict.INCONCLUSIVE)
    fitting = (each for each in clear if (each.verdict == Verdict.REGRESSED) == slower)
    return next(fitting, replace(pooled, verdict=Verdict.INCONCLUSIVE))


def gather_baseline(evidence: Evidence, tolerance: float) -> list[Trial]:
    """Measure until the baseline's own error is small beside the tolerance."""
    trials: list[Trial] = []
    while trial := evidence.draw(needed=len(trials) < MIN_BASELINE_TRIALS):
        trials.append(trial)
        precise = len(trials) >= MIN_BASELINE_TRIALS and baseline_error(trials) <= BASELINE_ERROR_SHARE * tolerance
        if precise or len(trials) == MAX_BASELINE_TRIALS:
            break
        if len(trials) % BASELINE_TRIALS_AN_IMPORT == 0:
            evidence.restart()
    return trials


def _measure_until_clear(
    evidence: Evidence, compare: Compare, tolerances: Mapping[Statistic, float], first_look: int, least_trials: int
) -> Decision:
    trials: list[Trial] = []
    while len(trials) < LOOKS[-1] and (trial := evidence.draw(needed=len(trials) < least_trials)):
        trials.append(trial)
        if len(trials) not in LOOKS or len(trials) < first_look:
            continue
        decision = _look(trials, compare, tolerances)
        if decision.verdict != Verdict.INCONCLUSIVE:
            break
        # The doubt is about the machine's state, today or when the baseline was saved. More trials cannot remove it.
        if len(trials) > FIRST_RESTART and all(change.low + change.hidden > 0 for change in decision.changes.values()):
            break
        if len(trials) >= FIRST_RESTART:
            evidence.restart()
    return _look(trials, compare, tolerances)


def _look(trials: Sequence[Trial], compare: Compare, tolerances: Mapping[Statistic, float]) -> Decision:
    if len(trials) < LOOKS[0]:
        return Decision(Verdict.INCONCLUSIVE, {}, trials)
    changes = {statistic: compare(trials, statistic) for statistic in tolerances}
    verdicts = {statistic: judge_change(changes[statistic], tolerances[statistic]) for statistic in tolerances}
    failing = (verdict for verdict in (Verdict.REGRESSED, Verdict.INCONCLUSIVE) if verdict in verdicts.values())
    return Decision(next(failing, verdicts["mean"]), changes, trials)


def _worst(decision: Decision, tolerances: Mapping[Statistic, float]) -> float:
    """The largest slowdown, in tolerances."""
    return max(change.estimate / tolerances[name] for name, change in decision.changes.items())
