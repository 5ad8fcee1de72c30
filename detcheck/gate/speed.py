"""The speed gate for one case."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from detcheck.gate.budget import DEFAULT_SECONDS, DEFAULT_TRIALS, SAVING_SHARE, Budgeted
from detcheck.gate.finding import Finding
from detcheck.gate.parent import join_into, speed_against
from detcheck.gate.saving import advise, overridden, refusal, will_save
from detcheck.gate.session import Case, Session
from detcheck.measure.figures import SpeedFigures, samples_ms, speed_figures
from detcheck.measure.speed import Trial, Trials, speed_protocol
from detcheck.report import explain
from detcheck.report.progress import Update
from detcheck.report.results import AnyResult, ErrorResult, SpeedResult
from detcheck.store.folder import Slot
from detcheck.store.format import SpeedBaseline
from detcheck.text import listing
from detcheck.verdict import Verdict
from detcheck.verdict.budgets import differences, memory_past_budget
from detcheck.verdict.change import Change, Statistic, paired_change, resolution, stored_change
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
        outcome = self._against_stored(as_variant.verdict.passes) if self._reference is None else self._side_by_side()
        if outcome.verdict == Verdict.INCONCLUSIVE:
            outcome.lines[:0] = ["The machine was too noisy to tell."]
            outcome.lines += explain.disturbances(self._trials)
            outcome.lines.append("Raise `time_budget`, or quieten the machine.")
        else:
            outcome.lines += explain.dropped_samples(self._trials.dropped)
        if self._case.device.gpu is not None and not self._trials.health.available:
            outcome.lines.append("NVML cannot find this card, so throttling and other users would go unnoticed.")
        outcome.lines += advise(self._session, outcome.verdict, self._command, stored=self._reference is None)
        join_into(outcome, as_variant)
        if self._trials.model and self._session.expects_out_of_memory(self._case):
            outcome.lines.append("It fits here, although `expect_out_of_memory` says otherwise.")
        case, lines, untrained = self._case, tuple(outcome.lines), self._case.model.untrained
        if not self._trials.model:
            verdict = Verdict.INCONCLUSIVE
            return ErrorResult(case=case.id, kind="speed", verdict=verdict, explanation=lines, untrained=untrained), []
        result = SpeedResult(
            case=case.id,
            verdict=outcome.verdict,
            explanation=lines,
            untrained=untrained,
            figures=self._figures(),
            baseline_ms=None if outcome.before is None else outcome.before.mean_ms,
            change=outcome.change,
            parent=beside_parent,
        )
        return result, samples_ms(self._trials.model)

    def _side_by_side(self) -> _Outcome:
        decision = self._decide(paired_change)
        if not decision.changes:
            return _Outcome(Verdict.INCONCLUSIVE)
        reference = self._trials.reference
        before = speed_figures(reference, self._case.batch_size)
        return self._explained(decision, before, reference[0].under_test | self._machine)

    def _against_stored(self, may_save: bool) -> _Outcome:
        session, case = self._session, self._case
        slot = session.store.speed(case.model.name, case.batch_size, self._hardware)
        protocol = speed_protocol(self._dataset, case.batch_size)
        refused = self._refusal(slot, protocol)
        if may_save and will_save(session, slot):
            return self._save(slot, protocol, refused)
        if refused is not None:
            self._evidence(0, 0).draw(needed=True)  # for the tables, and to find a model that cannot run at all
            return refused
        assert slot.baseline is not None
        return self._explained_stored(self._decide(partial(self._stored_change, slot.baseline)), slot.baseline)

    def _refusal(self, slot: Slot[SpeedBaseline], protocol: dict[str, str]) -> _Outcome | None:
        session, case = self._session, self._case
        if (refused := refusal(session, case, slot, protocol, self._command)) is None:
            return None
        outcome = _Outcome(*refused)
        if slot.baseline is None and (others := session.store.speed_hardware(case.model.name, case.batch_size)):
            outcome.lines.insert(
                1, f"Times do not carry over from other hardware. This case has them for: {listing(others)}."
            )
        return outcome

    def _save(self, slot: Slot[SpeedBaseline], protocol: dict[str, str], refused: _Outcome | None) -> _Outcome:
        tolerance, seconds = self._tolerances["mean"], self._case.model.settings.time_budget or DEFAULT_SECONDS
        trials = gather_baseline(self._evidence(SAVING_SHARE * seconds, 0), tolerance)
        if len(trials) < MIN_BASELINE_TRIALS:
            return _Outcome(Verdict.INCONCLUSIVE, ["Nothing was saved."])
        if (old := refused) is None:
            assert slot.baseline is not None
            decision = judge(trials, partial(self._stored_change, slot.baseline), self._tolerances)
            old = self._explained_stored(decision, slot.baseline)
        baseline = SpeedBaseline(
            hardware=self._hardware,
            protocol=protocol,
            under_test=self._under_test(),
            control=self._control(),
            figures=self._figures(),
            trials=trials,
        )
        self._session.store.save(slot, baseline)
        note = f"{len(trials)} processes resolve a slowdown of {resolution(trials):.1%}."
        if resolution(trials) > 2 * tolerance:
            note += " That is coarse for the budget: raise `time_budget` or quieten the machine, and save again."
        return _Outcome(Verdict.RECORDED, [*overridden(old.verdict, old.lines), note], old.before, old.change)

    def _decide(self, compare: Compare) -> Decision:
        budget = self._case.model.settings.time_budget
        seconds = (budget or DEFAULT_SECONDS) + self._session.spare_seconds
        evidence = self._evidence(seconds, DEFAULT_TRIALS if budget is None else 0)
        decision = decide(
            evidence, compare, self._tolerances, FIRST_STORED_LOOK if self._reference is None else LOOKS[0]
        )
        self._session.spare_seconds = evidence.seconds_left
        return decision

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
