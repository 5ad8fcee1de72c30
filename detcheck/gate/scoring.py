"""From detections to a measurement, in the way that one suite scores them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from msgspec import UNSET, UnsetType

from detcheck.data.columns import Detections
from detcheck.data.dataset import Dataset
from detcheck.diagnose.accuracy import Scored
from detcheck.errors import DetcheckError
from detcheck.measure.accuracy import accuracy_protocol
from detcheck.measure.candidates import Candidates, Sweep, repulsion
from detcheck.measure.processes import Servers
from detcheck.metrics.crowds.scores import ERRORS, CrowdRun, Scenes
from detcheck.metrics.crowds.subsets import SUBSETS, crowd_label
from detcheck.metrics.crowds.sweep import BEFORE_NMS, Sensitivity, sensitivity
from detcheck.metrics.operating.outcomes import Outcomes
from detcheck.metrics.operating.thresholds import Threshold
from detcheck.metrics.protocols import Protocol
from detcheck.metrics.scores import Evaluation, evaluate
from detcheck.store.baselines import AccuracyBaseline, CrowdScores, MaskScores, OperatingScores
from detcheck.suite import Settings

BUDGETED = (*SUBSETS, *ERRORS, *BEFORE_NMS)


@dataclass(frozen=True)
class Scoring:
    dataset: Dataset
    metric: Protocol
    batch_size: int
    crowds: Settings | None  # the suite entry that asks for miss rates
    servers: Servers
    fields: dict[str, Any]  # that every record of the case has

    @cached_property
    def scenes(self) -> Scenes | None:
        if self.crowds is None:
            return None
        if unknown := sorted(self.crowds.max_crowd_rise.keys() - set(BUDGETED)):
            raise DetcheckError(f"`max_crowd_rise` names {unknown[0]!r}, which is not one of: {', '.join(BUDGETED)}.")
        return Scenes(self.dataset.truth, crowd_label(self.dataset.truth, self.crowds.crowd_class, "`crowd_class`"))

    @property
    def sweep(self) -> Sweep | None:
        if self.crowds is None or self.scenes is None:
            return None
        return Sweep(tuple(sorted(set(self.crowds.nms_thresholds))), self.scenes.label)

    @cached_property
    def protocols(self) -> list[dict[str, str]]:
        """In the order of the images' ids, and perhaps in that of their names."""
        return [accuracy_protocol(self.dataset, ranks, self.batch_size, self.metric) for ranks in self.dataset.rankings]

    def score(
        self,
        found: Detections,
        masks: Detections | None = None,
        candidates: Candidates | None = None,
        like: Scored | None = None,
        others: Detections | None = None,
        deployed: Threshold | None = None,
        **fields: Any,
    ) -> Scored:
        """Score one side. Most runs repeat the other side, `like`, exactly, and are not matched twice.

        `others` are its detections of classes that the data lacks, and `deployed` its `deploy_threshold`.
        """
        same = like is not None and found == like.boxes.matches.detections
        boxes = like.boxes if like and same else evaluate(self.dataset.truth, found, self.metric)
        outlined = (
            None if masks is None or not self.dataset.outlined else evaluate(self.dataset.outlined, masks, self.metric)
        )
        crowds = like.crowds if like and same else self.scenes.score(found) if self.scenes else None
        swept = self._swept(candidates) if crowds and candidates else None
        outcomes = Outcomes(boxes.matches, others, deployed)
        record = AccuracyBaseline.of(
            boxes,
            operating=OperatingScores.of(outcomes),
            deploy_threshold=UNSET if deployed is None else deployed,
            protocol=self.protocols[0],
            protocol_by_name=_second(self.protocols),
            masks=self._mask_scores(outlined) if outlined else UNSET,
            crowds=self._crowd_scores(crowds, candidates, swept) if crowds else UNSET,
            **self.fields | fields,
        )
        return Scored(record, boxes, outlined, crowds, swept, outcomes)

    def otherwise(self, dataset: Dataset, metric: Protocol) -> "Scoring":
        return (
            self if dataset is self.dataset and metric == self.metric else replace(self, dataset=dataset, metric=metric)
        )

    def _mask_scores(self, outlined: Evaluation) -> MaskScores:
        digests, scores = list(map(self.dataset.outlines_digest, self.dataset.rankings)), outlined.scores
        return MaskScores(
            outlines=digests[0],
            outlines_by_name=_second(digests),
            scores=scores.summary,
            ap_by_class=scores.ap_by_class,
            recall_by_class=scores.recall_by_class,
        )

    def _swept(self, candidates: Candidates) -> Sensitivity:
        assert self.scenes is not None
        assert self.sweep is not None
        truth, thresholds = self.dataset.truth, self.sweep.thresholds
        return sensitivity(truth, self.scenes, self.metric, thresholds, candidates.surviving, candidates.kept)

    def _crowd_scores(self, run: CrowdRun, candidates: Candidates | None, swept: Sensitivity | None) -> CrowdScores:
        assert self.sweep is not None
        early = dict[str, float | None].fromkeys(BEFORE_NMS)
        if candidates and swept:
            terms = repulsion(candidates, run.scenes.truth, self.servers) or (None, None)
            spreads = swept.spread("mAP"), swept.spread(run.scenes.headlines[0])
            early = dict(zip(BEFORE_NMS, (*spreads, *terms), strict=True))
        digests = list(map(run.scenes.digest, self.dataset.rankings))
        return CrowdScores(
            subsets=digests[0],
            subsets_by_name=_second(digests),
            name=run.scenes.name,
            nms_thresholds=self.sweep.thresholds,
            best_swept_map=max(swept.scores["mAP"]) if swept else UNSET,
            scores=run.scores | early,
        )


def _second(digests: list[Any]) -> Any | UnsetType:
    return digests[1] if len(digests) > 1 else UNSET
