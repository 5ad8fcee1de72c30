"""The speed gate for one case."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from detcheck.data.dataset import Dataset
from detcheck.errors import DetcheckError
from detcheck.gate.conclusion import Concluding, Judged
from detcheck.gate.session import Plan
from detcheck.gate.timed_trials import DEFAULT_SECONDS, DEFAULT_TRIALS, SAVING_SHARE, TimedTrials
from detcheck.gate.unmeasured import unmeasured
from detcheck.measure.figures import samples_ms, speed_figures
from detcheck.measure.speed import Trial, Trials, significant, speed_protocol, timed_batches, timed_images
from detcheck.measure.trial import Recording
from detcheck.report import speed as say
from detcheck.report.checks import sentences
from detcheck.report.explanation import Finding, changes
from detcheck.report.progress import Update
from detcheck.store.baselines import MIN_TRIALS, SpeedBaseline
from detcheck.store.results import AnyResult, ParentSpeed, SpeedResult
from detcheck.verdict.change import paired_change
from detcheck.verdict.judge import judge
from detcheck.verdict.sequential import FIRST_STORED_LOOK, MIN_BASELINE_TRIALS, Decision, decide, gather_baseline
from detcheck.verdict.speed import TOO_FEW_TRIALS, TimeTest, confirmed

KEPT_SAMPLES = 300


def gate_speed(end: Concluding, update: Update) -> tuple[AnyResult, list[float]]:
    """Return the case's result, and its timed calls in milliseconds."""
    session, case = end.session, end.case
    plan, hardware = session.plan(case), session.hardware(case)
    beside, dataset = plan.counterpart.side, session.dataset(case.model)
    slot = None if beside else session.store.speed(case.model.name, case.batch_size, hardware)
    before = slot.baseline if slot else None
    elsewhere = session.store.speeds(case.model.name, case.batch_size) if slot and not before else []
    timing = _Timing(end, plan, dataset, _images_to_time(dataset, case.batch_size, [before] if before else elsewhere))
    elsewhere = [baseline for baseline in elsewhere if baseline.protocol == timing.protocol]

    as_variant, beside_parent = timing.against_parent(update)
    trials = Trials(plan.now, beside or plan.now.control(), timing.batches, session.servers)
    test, decision = TimeTest.of(plan.reference(before)), None
    if end.is_saving(slot) or not (beside or (before and before.protocol == timing.protocol)):
        in_full = end.is_saving(slot) or bool(session.options.json or elsewhere)
        evidence = timing.gather(trials, test, update, in_full)
    else:
        evidence = (decision := timing.decide(trials, test, update)).trials
    if not trials.model:
        return unmeasured(end, [TOO_FEW_TRIALS], say.noisy(trials)), []
    now = timing.record(trials, trials.model, evidence)
    before = timing.record(trials, trials.reference, []) if beside else before

    checks = confirmed(judge(plan.reference(before), now), decision)
    comparable = before is not None and before.protocol == now.protocol and len(evidence) >= MIN_TRIALS
    change = test.change(evidence, "mean", now.control) if comparable else None
    lines = [*(end.absent(slot) if slot else ()), *say.explain(checks, before, now, change, trials, elsewhere)]
    notes = list(say.notes(trials, case.device.gpu is not None, session.expects_out_of_memory(case)))
    on_saving = list(say.resolved(evidence, test.tolerances["mean"])) if end.is_saving(slot) else []
    changed = changes(before.under_test, now.under_test) if before else []
    fields = end.measured(plan, slot, Judged(now, Finding(checks, lines), as_variant, changed, notes, on_saving))

    samples = samples_ms(trials.model)
    result = SpeedResult(
        figures=now.figures,
        baseline_ms=before.figures.mean_ms if before else None,
        change=change,
        parent=beside_parent,
        baseline_stages=before.figures.stages if before else {},
        samples_ms=tuple(map(significant, samples[:: -(-len(samples) // KEPT_SAMPLES)])),
        warmup_ms=tuple(map(significant, trials.model[0].warmup_ms)),
        elsewhere_ms={baseline.hardware.speed_key: baseline.figures.mean_ms for baseline in elsewhere},
        **fields,
    )
    return result, samples


def _images_to_time(dataset: Dataset, batch_size: int, baselines: Sequence[SpeedBaseline]) -> list[int]:
    """Find the images that a baseline timed, though the data has grown or was renumbered, or else choose them."""
    usual = timed_images(len(dataset.files), batch_size)
    choices = [np.argsort(ranks)[usual].tolist() for ranks in dataset.rankings]
    positions = {image.name: position for position, image in enumerate(dataset.truth.images)}
    for baseline in baselines:
        named = [positions[name] for name in baseline.timed_images or () if name in positions]
        for images in (*choices, named):
            if speed_protocol(dataset, images, batch_size) == baseline.protocol:
                return list(images)
    return usual


class _Timing:
    """One case's ways of taking trials, and of making records of them."""

    def __init__(self, end: Concluding, plan: Plan, dataset: Dataset, images: Sequence[int]) -> None:
        self._session, self._case, self._plan = end.session, end.case, plan
        self._seconds = end.case.model.settings.time_budget or DEFAULT_SECONDS
        self._least_trials = 0 if end.case.model.settings.time_budget else DEFAULT_TRIALS
        self._names = tuple(dataset.truth.images[image].name for image in images)
        self.batches = timed_batches(dataset, end.case.batch_size, images)
        self.protocol = speed_protocol(dataset, images, end.case.batch_size)

    def gather(self, trials: Trials, test: TimeTest, update: Update, in_full: bool) -> Sequence[Trial]:
        """Take as many trials as a baseline needs, or only one, for the tables and to see that the model runs."""
        evidence = TimedTrials(trials, SAVING_SHARE * self._seconds if in_full else 0, 0, partial(update, "processes"))
        if in_full:
            gather_baseline(evidence, test.tolerances["mean"])
        evidence.draw_up_to(1)
        return evidence.drawn

    def decide(self, trials: Trials, test: TimeTest, update: Update) -> Decision:
        session = self._session
        seconds = self._seconds + session.spare_seconds
        evidence = TimedTrials(trials, seconds, self._least_trials, partial(update, "processes"))
        decision = decide(
            evidence,
            lambda drawn, statistic: test.excess(drawn, statistic, self._control(trials)),
            test.tolerances,
            first_look=FIRST_STORED_LOOK if test.stored else MIN_TRIALS,
            least_trials=MIN_BASELINE_TRIALS if test.stored and session.options.json else MIN_TRIALS,  # to be accepted
        )
        session.spare_seconds = evidence.seconds_left
        return decision

    def against_parent(self, update: Update) -> tuple[list[Finding], ParentSpeed | None]:
        plan, budgets = self._plan, self._plan.budgets
        if plan.parent is None:
            return [], None
        name = plan.parent.model.name
        if self._session.expects_out_of_memory(replace(self._case, model=plan.parent.model)):
            absent = f"Its parent {name} is expected to run out of memory here, so there is no speed-up to measure."
            if budgets.min_speedup_over_parent or budgets.max_size_share_of_parent:
                raise DetcheckError(f"{absent} Give this batch size a variant of its own, without that budget.")
            return [Finding([], [absent])], None
        trials, test = (
            Trials(plan.now, plan.parent, self.batches, self._session.servers),
            TimeTest.of(plan.parent_reference(None)),
        )
        evidence = TimedTrials(
            trials, self._seconds, self._least_trials, partial(update, "processes beside its parent")
        )
        decision = decide(evidence, partial(test.excess, control={}), test.tolerances) if test.tolerances else None
        evidence.draw_up_to(MIN_TRIALS)  # with no budget, an estimate is all that is needed
        if len(trials.model) < MIN_TRIALS:
            return [
                Finding([TOO_FEW_TRIALS], [f"It could not be timed beside {name}.", *say.disturbances(trials)])
            ], None
        theirs = self.record(trials, trials.reference, [])
        own = self.record(trials, trials.model, decision.trials if decision else evidence.drawn)
        checks = confirmed(judge(plan.parent_reference(theirs), own), decision)
        change = paired_change(evidence.drawn, "mean")
        speedup, low, high = (1 / (1 + share) for share in (change.estimate, change.high, change.low))
        times = {"parent_ms": theirs.figures.mean_ms, "own_ms": own.figures.mean_ms}
        timed = ParentSpeed(name=name, speedup=speedup, low=low, high=high, size_mib=theirs.figures.size_mib, **times)
        return [Finding(checks, sentences(checks))], timed

    def record(self, trials: Trials, recordings: Sequence[Recording], evidence: Sequence[Trial]) -> SpeedBaseline:
        return SpeedBaseline(
            hardware=self._session.hardware(self._case),
            protocol=self.protocol,
            under_test=recordings[0].under_test | self._machine(trials),
            suite=self._session.suite_name,
            budgets=self._plan.own_budgets.stored("speed"),
            control=self._control(trials),
            figures=speed_figures(recordings, self._case.batch_size),
            trials=list(evidence),
            timed_images=self._names,
        )

    def _machine(self, trials: Trials) -> dict[str, str]:
        return self._session.hardware(self._case).described(trials.health.driver)

    def _control(self, trials: Trials) -> dict[str, str]:
        found = trials.reference[0].under_test | self._machine(trials)
        found.pop("numpy", None)  # imported there, but never timed
        return found | {"python": found["python"].rpartition(".")[0]}  # patch releases arrive unasked
