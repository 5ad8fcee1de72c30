"""The part of the accuracy gate that judges miss rates, errors in crowds, and the boxes before NMS."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from msgspec import UNSET, UnsetType

from detcheck.data.columns import Detections
from detcheck.data.dataset import Dataset
from detcheck.errors import DetcheckError
from detcheck.gate.finding import Finding
from detcheck.limits import DEFAULT_RESAMPLES
from detcheck.measure.candidates import Candidates, Sweep, repulsion
from detcheck.measure.processes import Servers
from detcheck.metrics.crowds.scores import ERRORS, CrowdRun, Scenes, crowd_shifts
from detcheck.metrics.crowds.subsets import SUBSETS, crowd_label
from detcheck.metrics.crowds.sweep import BEFORE_NMS, sensitivity
from detcheck.metrics.protocols import Protocol
from detcheck.report import crowds as say
from detcheck.report.scores import points
from detcheck.store.format import CrowdScores
from detcheck.suite import Settings
from detcheck.verdict import Verdict
from detcheck.verdict.crowds import CrowdBudgets, judge_crowds

BUDGETED = (*SUBSETS, *ERRORS, *BEFORE_NMS)
LEAST_SWEPT_SHARE = 0.5  # of the model's mAP; candidates that score less are not those that it chose from


@dataclass(frozen=True)
class Crowded:
    run: CrowdRun
    record: CrowdScores  # with the numbers of the boxes before NMS too
    result: say.CrowdResult


class CrowdCheck:
    def __init__(self, dataset: Dataset, metric: Protocol, suites: Sequence[Settings], servers: Servers) -> None:
        """Of two `suites`, the working tree's is the first. The stricter budget holds."""
        self._dataset, self._metric, self._servers = dataset, metric, servers
        self.scenes = Scenes(dataset.truth, crowd_label(dataset.truth, suites[0].crowd_class, "`crowd_class`"))
        self.sweep = Sweep(tuple(sorted(set(suites[0].nms_thresholds))), self.scenes.label)
        self._budgets = [CrowdBudgets(each.miss_rate_budget, each.max_crowd_rise) for each in suites]
        self._named = sorted({name for each in suites for name in each.max_crowd_rise})
        if unknown := [name for name in self._named if name not in BUDGETED]:
            raise DetcheckError(f"`max_crowd_rise` names {unknown[0]!r}, which is not one of: {', '.join(BUDGETED)}.")

    def measure(self, found: Detections, candidates: Candidates | None = None) -> Crowded:
        run, swept, early = self.scenes.score(found), None, dict[str, float | None].fromkeys(BEFORE_NMS)
        if candidates is not None:
            truth, thresholds = self._dataset.truth, self.sweep.thresholds
            swept = sensitivity(truth, self.scenes, self._metric, thresholds, candidates.surviving, candidates.kept)
            terms = repulsion(candidates, self.scenes.truth, self._servers) or (None, None)
            early = dict(
                zip(BEFORE_NMS, (swept.spread("mAP"), swept.spread(self.scenes.headlines[0]), *terms), strict=True)
            )
        record = CrowdScores(
            subsets=self.scenes.digest, nms_thresholds=self.sweep.thresholds, scores=run.scores | early
        )
        return Crowded(run, record, replace(say.CrowdResult.of(run), scores=record.scores, sensitivity=swept))

    def judge(
        self, before: CrowdScores | UnsetType, earlier: Detections | None, now: Crowded
    ) -> tuple[Finding, say.CrowdResult]:
        if (problem := self._incomparable(before)) or before is UNSET:
            return Finding(Verdict.NOT_COMPARABLE, [problem]), now.result
        shifts = before.shifts_to(now.record)
        old = None if earlier is None else self.scenes.score(earlier)
        if old is not None and old.scores != now.run.scores:
            shifts |= crowd_shifts(old, now.run, DEFAULT_RESAMPLES)
        if absent := sorted(name for name in self._named if name not in shifts or shifts[name].delta is None):
            return Finding(
                Verdict.NOT_COMPARABLE, [f"`{absent[0]}` has a budget, but was not measured alike on both sides."]
            ), now.result
        result = replace(now.result, shifts=shifts, baseline_curves=old.curves if old else {})
        judgement = judge_crowds(shifts, self.scenes.headlines, self._budgets)
        lines = [
            *say.headline(judgement, shifts),
            *([] if judgement.verdict.passes else say.explanation(result, now.run, old)),
        ]
        return Finding(judgement.verdict, lines), result

    def require_signal(self, now: Crowded, own_map: float) -> None:
        say.require_signal(now.run, "Nothing was saved.")
        if (swept := now.result.sensitivity) and (best := max(swept.scores["mAP"])) < LEAST_SWEPT_SHARE * own_map:
            raise DetcheckError(
                f"After NMS at any of `nms_thresholds`, the model's `candidates` score at most {points(best)}, where "
                f"its detections score {points(own_map)}. They too must be xyxy pixels of the original image."
            )
        if absent := sorted(name for name in self._named if now.record.scores[name] is None):
            cause = (
                "the model gives no `candidates` near an object"
                if absent[0] in BEFORE_NMS
                else "the data has no such objects"
            )
            raise DetcheckError(f"`max_crowd_rise` has a budget for `{absent[0]}`, but {cause}.")

    def notes_on_saving(self, now: Crowded) -> list[str]:
        return list(say.weak_gates(now.run, self._budgets[0].firm(self.scenes.headlines)))

    def _incomparable(self, before: CrowdScores | UnsetType) -> str:
        if before is UNSET or any(before.scores.get(name) is None for name in self.scenes.headlines):
            return "The baseline holds no miss rates of these subsets."
        if before.subsets != self.scenes.digest:
            return "The baseline's miss rates are of another class, or other visible or ignored boxes."
        return ""
