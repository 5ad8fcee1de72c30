"""The speed gate for one case."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from detcheck.gate.budget import DEFAULT_SECONDS, DEFAULT_TRIALS, SAVING_SHARE, Budgeted
from detcheck.gate.cases import Case
from detcheck.gate.finding import Finding
from detcheck.gate.parent import join_into, speed_against
from detcheck.gate.saving import Stored, advise
from detcheck.gate.session import Session
from detcheck.measure.figures import SpeedFigures, samples_ms, speed_figures
from detcheck.measure.speed import Trial, Trials, significant, speed_protocol
from detcheck.report import explain
from detcheck.report.progress import Update
from detcheck.report.results import AnyResult, ErrorResult, SpeedResult
from detcheck.store.format import SpeedBaseline
from detcheck.text import listing
from detcheck.verdict import Verdict
from detcheck.verdict.budgets import differences, memory_past_budget
from detcheck.verdict.change import Change, Statistic, paired_change, stored_change
from detcheck.verdict.limits import speed_budgets
from detcheck.verdict.sequential import (
    FIRST_STORED_LOOK,
    LOOKS,
    MIN_BASELINE_TRIALS,
    Compare,
    Decision,
    decide,
    gather_baseline,
    judge,
)

KEPT_SAMPLES = 300


@dataclass
class _Outcome(Finding):
    before: SpeedFigures | None = None
    change: Change | None = None


class SpeedGate:
    def __init__(self, session: Session, case: Case, command: str, update: Update) -> None:
        self._session, self._case, self._command, self._update = session, case, command, update
        side, self._reference = session.sides(case)
        self._dataset, self._hardware = session.dataset(case.model), session.hardware(case)
        self._trials = Trials(side, self._reference or side.control(), self._dataset, case.batch_size, session.servers)
        self._machine = self._hardware.described(self._trials.health.driver)
        # Against a revision the stricter budget holds, so that a change cannot raise its own limit.
        settings = [each.model.settings for each in (side, self._reference) if each is not None]
        self._tolerances: dict[Statistic, float] = {"mean": min(each.max_slowdown for each in settings)}
        if p95 := [each.max_p95_slowdown for each in settings if each.max_p95_slowdown]:
            self._tolerances["p95"] = min(p95)
        self._memory_budget = min(filter(None, (each.max_memory_growth for each in settings)), default=None)

    def run(self) -> tuple[AnyResult, list[float]]:
        """Return the result and the timed calls, in milliseconds."""
        as_variant, beside_parent = Finding(), None
        if parent := self._session.parent(self._case):
            on_trial = partial(self._update, "processes beside its parent")
            as_variant, beside_parent = speed_against(self._session, self._case, parent, on_trial)
        case, stored = self._case, None
        if self._reference is None:
            slot = self._session.store.speed(case.model.name, case.batch_size, self._hardware)
            stored = Stored(self._session, slot, as_variant.verdict.passes)
        outcome = self._against_stored(stored) if stored else self._side_by_side()
        if outcome.verdict == Verdict.INCONCLUSIVE:
            outcome.lines[:0] = ["The machine was too noisy to tell."]
            outcome.lines += explain.disturbances(self._trials)
            outcome.lines.append("Raise `time_budget`, or quieten the machine.")
        else:
            outcome.lines += explain.dropped_samples(self._trials.dropped)
        if self._case.device.gpu is not None and not self._trials.health.available:
            outcome.lines.append("NVML cannot find this card, so throttling and other users would go unnoticed.")
        outcome.lines += advise(self._session, outcome.verdict, self._command, stored)
        join_into(outcome, as_variant)
        if self._trials.model and self._session.expects_out_of_memory(self._case):
            outcome.lines.append("It fits here, although `expect_out_of_memory` says otherwise.")
        common: dict[str, Any] = self._session.identity(case) | {"explanation": tuple(outcome.lines)}
        if not self._trials.model:
            return ErrorResult(kind="speed", verdict=Verdict.INCONCLUSIVE, **common), []
        if stored:
            sound = stored.measured is not None and len(stored.measured.trials) >= MIN_BASELINE_TRIALS
            common |= stored.fields(outcome.verdict, speed_budgets(case.model.settings), sound)
        samples = samples_ms(self._trials.model)
        result = SpeedResult(
            verdict=outcome.verdict,
            figures=self._figures(),
            baseline_ms=None if outcome.before is None else outcome.before.mean_ms,
            change=outcome.change,
            parent=beside_parent,
            baseline_stages=outcome.before.stages if outcome.before else {},
            samples_ms=tuple(map(significant, samples[:: -(-len(samples) // KEPT_SAMPLES)])),
            warmup_ms=tuple(map(significant, self._trials.model[0].warmup_ms)),
            elsewhere_ms=self._elsewhere if stored and stored.slot.baseline is None else {},
            **common,
        )
        return result, samples

    def _side_by_side(self) -> _Outcome:
        decision = self._decide(self._evidence_to_decide(), paired_change)
        if not decision.changes:
            return _Outcome(Verdict.INCONCLUSIVE)
        reference = self._trials.reference
        before = speed_figures(reference, self._case.batch_size)
        return self._explained(decision, before, reference[0].under_test | self._machine)

    def _against_stored(self, stored: Stored[SpeedBaseline]) -> _Outcome:
        baseline, keeps_run = stored.slot.baseline, self._session.options.json is not None
        new_hardware = baseline is None and bool(self._elsewhere)
        if refused := stored.refusal(self._case, self._protocol, self._command):
            outcome = _Outcome(refused.verdict, refused.lines)
            if new_hardware:
                others = listing(list(self._elsewhere))
                outcome.lines.insert(
                    1, f"Times do not carry over from other hardware. This case has them for: {others}."
                )
            evidence = self._gathered() if stored.saving or keeps_run or new_hardware else self._evidence(0, 0)
            evidence.draw_up_to(1)  # for the tables, and to find a model that cannot run at all
        else:
            assert baseline is not None
            compare = partial(self._stored_change, baseline)
            evidence = self._gathered() if stored.saving else self._evidence_to_decide()
            decision = (
                judge(evidence.drawn, compare, self._tolerances) if stored.saving else self._decide(evidence, compare)
            )
            outcome = self._explained_stored(decision, baseline)
            evidence.draw_up_to(MIN_BASELINE_TRIALS * keeps_run)  # so that the run can be accepted
        if stored.saving and len(evidence.drawn) < MIN_BASELINE_TRIALS:
            return _Outcome(Verdict.INCONCLUSIVE, ["Nothing was saved."])
        if len(evidence.drawn) >= LOOKS[0]:
            stored.settle(outcome, self._as_baseline(evidence.drawn), outcome.change)
        if outcome.verdict == Verdict.RECORDED:
            outcome.lines.append(explain.resolved(evidence.drawn, self._tolerances["mean"]))
        return outcome

    def _gathered(self) -> Budgeted:
        """With as many trials as a baseline needs."""
        evidence = self._evidence(SAVING_SHARE * (self._case.model.settings.time_budget or DEFAULT_SECONDS), 0)
        gather_baseline(evidence, self._tolerances["mean"])
        return evidence

    def _as_baseline(self, trials: list[Trial]) -> SpeedBaseline:
        return SpeedBaseline(
            hardware=self._hardware,
            protocol=self._protocol,
            under_test=self._under_test(),
            suite=self._session.suite_name,
            budgets=speed_budgets(self._case.model.settings),
            control=self._control(),
            figures=self._figures(),
            trials=trials,
        )

    @cached_property
    def _protocol(self) -> dict[str, str]:
        return speed_protocol(self._dataset, self._case.batch_size)

    @cached_property
    def _elsewhere(self) -> dict[str, float]:
        others = self._session.store.speeds(self._case.model.name, self._case.batch_size)
        return {each.hardware.speed_key: each.figures.mean_ms for each in others if each.protocol == self._protocol}

    def _decide(self, evidence: Budgeted, compare: Compare) -> Decision:
        decision = decide(
            evidence, compare, self._tolerances, FIRST_STORED_LOOK if self._reference is None else LOOKS[0]
        )
        self._session.spare_seconds = evidence.seconds_left
        return decision

    def _evidence_to_decide(self) -> Budgeted:
        budget = self._case.model.settings.time_budget
        return self._evidence(
            (budget or DEFAULT_SECONDS) + self._session.spare_seconds, DEFAULT_TRIALS * (budget is None)
        )

    def _evidence(self, seconds: float, least_trials: int) -> Budgeted:
        return Budgeted(self._trials, seconds, least_trials, partial(self._update, "processes"))

    def _stored_change(self, baseline: SpeedBaseline, trials: Sequence[Trial], statistic: Statistic) -> Change:
        return stored_change(baseline.trials, trials, statistic, corrected=baseline.control == self._control())

    def _explained_stored(self, decision: Decision, baseline: SpeedBaseline) -> _Outcome:
        if not decision.changes:
            return _Outcome(Verdict.INCONCLUSIVE)
        outcome = self._explained(decision, baseline.figures, baseline.under_test)
        shared_changes = list(differences(baseline.control, self._control()))
        if shared_changes or not outcome.verdict.passes:
            outcome.lines += explain.machine_state(decision.changes["mean"], shared_changes)
        return outcome

    def _explained(self, decision: Decision, before: SpeedFigures, under_test: dict[str, str]) -> _Outcome:
        outcome, now = _Outcome(decision.verdict, [], before, decision.changes["mean"]), self._figures()
        if decision.verdict != Verdict.PASS:
            outcome.lines += explain.slowdowns(decision.changes, self._tolerances)
        if decision.verdict == Verdict.REGRESSED:
            outcome.lines += explain.slowed_part(before, now, decision.changes["mean"])
        if self._memory_budget and (grown := memory_past_budget(before, now, self._memory_budget)):
            outcome.verdict = Verdict.REGRESSED
            outcome.lines[:0] = explain.memory_growth(grown, self._memory_budget)
        if not outcome.verdict.passes:
            outcome.lines += explain.changed_around(under_test, self._under_test())
            outcome.lines += explain.card_state(self._trials)
        return outcome

    def _figures(self) -> SpeedFigures:
        return speed_figures(self._trials.model, self._case.batch_size)

    def _under_test(self) -> dict[str, str]:
        return self._trials.model[0].under_test | self._machine

    def _control(self) -> dict[str, str]:
        found = self._trials.reference[0].under_test | self._machine
        found.pop("numpy", None)  # imported there, but never timed
        return found | {"python": found["python"].rpartition(".")[0]}  # patch releases arrive unasked
