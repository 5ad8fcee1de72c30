"""When to stop measuring, and what the evidence then says."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from detcheck.measure.speed import Trial
from detcheck.verdict import Verdict
from detcheck.verdict.change import Change, Statistic, baseline_error

# The evidence is judged only at these counts, and once more when time runs out. Ten looks at 99.5% each keep
# either end of the interval right at least 95% of the time, however the run stops.
LOOKS = (4, 6, 9, 13, 19, 28, 42, 63, 95)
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


def judge_change(change: Change, tolerance: float) -> Verdict:
    """Decide once "unchanged" or "twice the tolerance slower" is ruled out."""
    if change.low <= 0 and change.high >= 2 * tolerance:
        return Verdict.INCONCLUSIVE
    if change.estimate > tolerance:
        return Verdict.REGRESSED if change.estimate - change.leeway > tolerance else Verdict.INCONCLUSIVE
    return Verdict.IMPROVED if change.estimate < -tolerance and change.high < 0 else Verdict.PASS


def judge(trials: Sequence[Trial], compare: Compare, tolerances: Mapping[Statistic, float]) -> Decision:
    if len(trials) < LOOKS[0]:
        return Decision(Verdict.INCONCLUSIVE, {})
    changes = {statistic: compare(trials, statistic) for statistic in tolerances}
    verdicts = {statistic: judge_change(changes[statistic], tolerances[statistic]) for statistic in tolerances}
    worst = (each for each in (Verdict.REGRESSED, Verdict.INCONCLUSIVE) if each in verdicts.values())
    return Decision(next(worst, verdicts["mean"]), changes)


def decide(
    evidence: Evidence, compare: Compare, tolerances: Mapping[Statistic, float], first_look: int = LOOKS[0]
) -> Decision:
    """Measure until the answer is clear. Anything suspicious is settled by the best of three independent rounds."""
    trials: list[Trial] = []
    rounds: list[Decision] = []
    while True:
        fresh, decision = _measure_until_clear(evidence, compare, tolerances, first_look)
        trials += fresh
        rounds.append(decision)
        if not decision.changes:
            return Decision(Verdict.INCONCLUSIVE, rounds[0].changes)
        if len(rounds) == 1 and (decision.verdict == Verdict.INCONCLUSIVE or _worst(decision, tolerances) <= SUSPICION):
            return decision
        slower = _worst(decision, tolerances) > 1
        agreeing = [each for each in rounds if (_worst(each, tolerances) > 1) == slower]
        if len(agreeing) == 2:
            break
        evidence.restart()
    # All the trials give the narrowest interval, unless a round that was outvoted drags it along.
    candidates = [judge(trials, compare, tolerances), *reversed(agreeing)]
    clear = (each for each in candidates if each.verdict != Verdict.INCONCLUSIVE)
    fitting = (each for each in clear if (each.verdict == Verdict.REGRESSED) == slower)
    return next(fitting, Decision(Verdict.INCONCLUSIVE, candidates[0].changes))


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
    evidence: Evidence, compare: Compare, tolerances: Mapping[Statistic, float], first_look: int
) -> tuple[list[Trial], Decision]:
    trials: list[Trial] = []
    while len(trials) < LOOKS[-1] and (trial := evidence.draw(needed=len(trials) < LOOKS[0])):
        trials.append(trial)
        if len(trials) not in LOOKS or len(trials) < first_look:
            continue
        decision = judge(trials, compare, tolerances)
        if decision.verdict != Verdict.INCONCLUSIVE:
            break
        # Slower for certain, but within what other programs could explain. More trials cannot tell those apart.
        if len(trials) > FIRST_RESTART and all(each.low > 0 for each in decision.changes.values()):
            break
        if len(trials) >= FIRST_RESTART:
            evidence.restart()
    return trials, judge(trials, compare, tolerances)


def _worst(decision: Decision, tolerances: Mapping[Statistic, float]) -> float:
    """The largest slowdown, in tolerances."""
    return max(change.estimate / tolerances[name] for name, change in decision.changes.items())
