"""A variant against its parent, which is measured in the same run. Saving cannot override these budgets."""

from collections.abc import Callable
from functools import partial

from detcheck.errors import DetcheckError
from detcheck.gate.budget import DEFAULT_SECONDS, DEFAULT_TRIALS, Budgeted
from detcheck.gate.cases import Case
from detcheck.gate.finding import Finding
from detcheck.gate.scored import Scored
from detcheck.gate.session import Session
from detcheck.measure.figures import speed_figures
from detcheck.measure.side import Side
from detcheck.measure.speed import Trials
from detcheck.metrics.bootstrap import plain_shifts
from detcheck.metrics.comparison import compare
from detcheck.metrics.crowds.scores import Scenes
from detcheck.report import accuracy as say
from detcheck.report import explain, variants
from detcheck.report.crowds import headline
from detcheck.report.results import ParentSpeed
from detcheck.report.scores import number, points
from detcheck.suite import Model
from detcheck.verdict import Verdict
from detcheck.verdict.accuracy import MIN_BASELINE_MAP
from detcheck.verdict.change import Change, paired_change
from detcheck.verdict.crowds import CrowdBudgets, judge_crowds
from detcheck.verdict.parent import ParentBudgets, shortfall
from detcheck.verdict.sequential import LOOKS, decide

NOT_SAVED = "A variant past a budget against its parent is never saved. Mend it, or change that budget in the suite."


def accuracy_against(
    parent: Side, theirs: Scored, own: Scored, budgets: ParentBudgets, crowds: Scenes | None
) -> Finding:
    name, finding = parent.model.name, Finding()
    for metric, before, now in (("mAP", theirs.boxes, own.boxes), ("mask mAP", theirs.masks, own.masks)):
        if before is None:
            continue
        if before.scores.mAP < MIN_BASELINE_MAP:
            raise DetcheckError(
                f"The parent {name} has a {metric} of {points(before.scores.mAP)}, which gates nothing."
            )
        if now is None:
            finding.join(Finding(Verdict.REGRESSED, [f"Its parent {name} gives masks, but it gives none."]))
        elif not budgets.keeps_accuracy(before.scores.mAP, now.scores.mAP):
            lost = variants.lost_accuracy(metric, name, before.scores.mAP, now.scores.mAP, budgets)
            details = say.details(before.scores, now.scores, compare(before, now))
            finding.join(Finding(Verdict.REGRESSED, [lost, *(f"  {line}" for line in details)]))
        elif classes := budgets.collapsed(before.scores, now.scores, now.objects_by_class):
            lost = say.collapse(before.scores, now, classes, metric)
            finding.join(Finding(Verdict.REGRESSED, [f"Against its parent {name}, {lost}"]))
    if crowds and budgets.max_rise is not None:
        finding.join(_miss_rates(name, crowds, theirs, own, budgets.max_rise))
    return _advised(finding)


def require_own_precision(variant: Model, parent: Model, theirs: Scored, own: Scored) -> None:
    precision = variant.settings.precision
    halved = precision in ("fp16", "bf16") and precision != parent.settings.precision
    if halved and own.detections == theirs.detections:
        raise DetcheckError(
            f'Its detections equal those of its parent {parent.name} to the last bit, so precision = "{precision}" '
            "had no effect. A factory of your own gets that key, and has to apply it."
        )


def speed_against(
    session: Session, case: Case, parent: Side, on_trial: Callable[[int], None]
) -> tuple[Finding, ParentSpeed | None]:
    sides, settings, name = session.sides(case), case.model.settings, parent.model.name
    budgets = ParentBudgets.strictest([each.model.settings for each in sides if each])
    if session.expects_out_of_memory(Case(parent.model, case.batch_size, case.device)):
        absent = f"Its parent {name} is expected to run out of memory here, so there is no speed-up to measure."
        if budgets.min_speedup or budgets.max_size_share:
            raise DetcheckError(f"{absent} Give this batch size a variant of its own, without that budget.")
        return Finding(lines=[absent]), None
    trials = Trials(sides[0], parent, session.dataset(case.model), case.batch_size, session.servers)
    evidence = Budgeted(
        trials, settings.time_budget or DEFAULT_SECONDS, DEFAULT_TRIALS * (not settings.time_budget), on_trial
    )
    if budgets.min_speedup is None:  # an estimate is all that is needed
        verdict = Verdict.PASS
        evidence.draw_up_to(LOOKS[0])
    else:
        tolerance = settings.max_slowdown
        verdict = decide(evidence, partial(shortfall, budgets.min_speedup, tolerance), {"mean": tolerance}).verdict
    if len(trials.model) < LOOKS[0]:
        return Finding(
            Verdict.INCONCLUSIVE, [f"It could not be timed beside {name}.", *explain.disturbances(trials)]
        ), None
    timed = _timed(name, trials, paired_change(evidence.drawn, "mean"), case.batch_size)
    finding = Finding()
    if not verdict.passes:
        reached = f"Its speed-up over its parent {name} is {variants.speedup(timed)}"
        finding = Finding(verdict, [f"{reached}; the budget is at least {budgets.min_speedup:g}x."])
    if budgets.max_size_share is not None:
        finding.join(_size(name, timed.size_mib, trials.model[0].footprint.size_mib, budgets.max_size_share))
    return _advised(finding), timed


def join_into(outcome: Finding, as_variant: Finding) -> None:
    if not as_variant.verdict.passes and outcome.verdict == Verdict.NO_BASELINE:
        outcome.verdict, outcome.lines = as_variant.verdict, []  # its advice, to record it, would not work
    outcome.join(as_variant)


def _miss_rates(name: str, scenes: Scenes, theirs: Scored, own: Scored, budget: float) -> Finding:
    before, now = (scenes.score(each.detections, only=scenes.headlines).scores for each in (theirs, own))
    judgement = judge_crowds(shifts := plain_shifts(before, now), scenes.headlines, [CrowdBudgets(budget, {})])
    if judgement.verdict.passes:
        return Finding()
    return Finding(Verdict.REGRESSED, [f"Against its parent {name}: {line}" for line in headline(judgement, shifts)])


def _timed(name: str, trials: Trials, change: Change, batch_size: int) -> ParentSpeed:
    own, theirs = (speed_figures(each, batch_size) for each in (trials.model, trials.reference))
    speedup, low, high = (1 / (1 + each) for each in (change.estimate, change.high, change.low))
    return ParentSpeed(
        name=name,
        parent_ms=theirs.mean_ms,
        own_ms=own.mean_ms,
        speedup=speedup,
        low=low,
        high=high,
        size_mib=theirs.size_mib,
    )


def _size(name: str, theirs: float | None, own: float | None, most: float) -> Finding:
    if not (theirs and own):
        raise DetcheckError(
            "`max_size_share_of_parent` is set, but a size is unknown. Give both a `module` or `size_mib`."
        )
    if own <= most * theirs:
        return Finding()
    sizes = f"{number(own)} MiB, {own / theirs:.1%} of its parent {name}'s {number(theirs)}"
    return Finding(Verdict.REGRESSED, [f"Its size is {sizes}; the budget is {100 * most:g}%."])


def _advised(finding: Finding) -> Finding:
    finding.lines += [NOT_SAVED] * (finding.verdict == Verdict.REGRESSED)
    return finding
