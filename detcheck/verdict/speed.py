"""The checks of time, memory and size."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from detcheck.measure.speed import Trial
from detcheck.store.acceptances import Acceptance
from detcheck.store.baselines import MIN_TRIALS, SpeedBaseline
from detcheck.store.checks import Change, Check, Rule, Verdict
from detcheck.verdict.acceptance import TIMED, accepted
from detcheck.verdict.budgets import Budgets
from detcheck.verdict.change import Statistic, paired_change, scaled, stored_change
from detcheck.verdict.checks import differences, passes
from detcheck.verdict.reference import Reference
from detcheck.verdict.sequential import Decision, judge_change

TOO_FEW_TRIALS = Check(Rule.TOO_FEW_TRIALS, "time", Verdict.INCONCLUSIVE)


@dataclass(frozen=True)
class TimeTest:
    """How trials are held to a reference. Sampling stops by the same test that then gives the verdict."""

    budgets: Budgets
    parent: str | None
    acceptance: Acceptance | None
    stored: SpeedBaseline | None  # None if the reference ran side by side

    @classmethod
    def of(cls, reference: Reference[SpeedBaseline]) -> "TimeTest":
        stored = reference.measurement if reference.kind == "stored" else None
        return cls(reference.budgets, reference.parent, reference.acceptance, stored)

    @property
    def tolerances(self) -> dict[Statistic, float]:
        budgets = self.budgets
        assert budgets.max_slowdown is not None
        if self.parent:
            return {"mean": budgets.max_slowdown} if budgets.min_speedup_over_parent else {}
        tail = budgets.max_p95_slowdown
        return {"mean": budgets.max_slowdown, "p95": tail} if tail else {"mean": budgets.max_slowdown}

    def change(self, trials: Sequence[Trial], statistic: Statistic, control: Mapping[str, str]) -> Change:
        """Return the measured change. `control` says what the control workload ran on."""
        if self.stored is None:
            return paired_change(trials, statistic)
        return stored_change(self.stored.trials, trials, statistic, corrected=self.stored.control == control)

    def excess(self, trials: Sequence[Trial], statistic: Statistic, control: Mapping[str, str]) -> Change:
        """Return the change beyond any accepted slowdown, which is what must stay within the tolerance."""
        earlier = accepted(self._blank(statistic), self.acceptance)
        allowed = (earlier.loss or 0) if earlier else 0
        return scaled(self._loss(trials, statistic, control), 1 / (1 + max(allowed, 0)))

    def check(self, before: SpeedBaseline, now: SpeedBaseline, statistic: Statistic) -> Check:
        blank, tolerance = self._blank(statistic), self.tolerances[statistic]
        loss = self._loss(now.trials, statistic, now.control)
        verdict, earlier = judge_change(loss, tolerance), accepted(blank, self.acceptance)
        if earlier and not passes(verdict):
            beyond = judge_change(self.excess(now.trials, statistic, now.control), tolerance)
            verdict, blank = Verdict.ACCEPTED if passes(beyond) else beyond, replace(blank, accepted_loss=earlier.loss)
        if verdict == Verdict.IMPROVED and statistic == "p95":  # only the mean makes a baseline stale
            verdict = Verdict.PASS
        old, new = (getattr(side.figures, f"{statistic}_ms") for side in (before, now))
        budget = self.budgets.min_speedup_over_parent if self.parent else tolerance
        return replace(
            blank, verdict=verdict, before=old, now=new, loss=loss.estimate, low=loss.low, high=loss.high, budget=budget
        )

    def _loss(self, trials: Sequence[Trial], statistic: Statistic, control: Mapping[str, str]) -> Change:
        change, speedup = self.change(trials, statistic, control), self.budgets.min_speedup_over_parent
        # Scaled so that exactly the required speed-up is a change of exactly the tolerance.
        return scaled(change, speedup * (1 + self.tolerances["mean"])) if self.parent and speedup else change

    def _blank(self, statistic: Statistic) -> Check:
        if self.parent:
            return Check(Rule.SPEEDUP, "speed-up", Verdict.PASS, parent=self.parent)
        return Check(Rule.TIME, "time" if statistic == "mean" else statistic, Verdict.PASS)


def checks(reference: Reference[SpeedBaseline], now: SpeedBaseline) -> Iterator[Check]:
    before, budgets = reference.measurement, reference.budgets
    if before is None:
        return
    if fields := tuple(differences(before.protocol, now.protocol)):
        yield Check(
            Rule.PROTOCOL, "time", Verdict.NOT_COMPARABLE, before.figures.mean_ms, now.figures.mean_ms, subjects=fields
        )
        return
    if len(now.trials) < MIN_TRIALS:
        yield TOO_FEW_TRIALS
        return
    test = TimeTest.of(reference)
    yield from (test.check(before, now, statistic) for statistic in test.tolerances)
    if reference.parent and budgets.max_size_share_of_parent:
        yield _size(before.figures.size_mib, now.figures.size_mib, budgets.max_size_share_of_parent)
    if not reference.parent and budgets.max_memory_growth:
        yield from _memory(before.figures.device_memory, now.figures.device_memory, budgets.max_memory_growth)


def confirmed(found: Sequence[Check], decision: Decision | None) -> list[Check]:
    """Withdraw the verdict on time if the independent rounds of trials did not agree on it."""
    if decision is None or decision.verdict != Verdict.INCONCLUSIVE:
        return list(found)
    return [replace(check, verdict=decision.verdict) if check.rule in TIMED else check for check in found]


def _memory(before: Mapping[str, float], now: Mapping[str, float], budget: float) -> Iterator[Check]:
    growth = {name: now[name] / mib - 1 for name, mib in before.items() if name in now}
    if not growth:
        yield Check(Rule.UNMEASURED, "peak memory", Verdict.ERROR, subjects=("max_memory_growth",))
        return
    name = max(growth, key=growth.__getitem__)
    verdict = Verdict.REGRESSED if growth[name] > budget else Verdict.PASS
    yield Check(Rule.MEMORY, "memory", verdict, before[name], now[name], growth[name], budget=budget, subjects=(name,))


def _size(parents: float | None, own: float | None, budget: float) -> Check:
    if not (parents and own):
        return Check(Rule.UNMEASURED, "size", Verdict.ERROR, subjects=("max_size_share_of_parent",))
    verdict = Verdict.PASS if own <= budget * parents else Verdict.REGRESSED
    return Check(Rule.SIZE, "size", verdict, parents, own, own / parents - 1, budget=budget)
