"""One side's detections, scored in each way that is asked for."""

from dataclasses import dataclass
from functools import cached_property

from detcheck.data.columns import Detections
from detcheck.data.dataset import Dataset
from detcheck.metrics.protocols import Protocol
from detcheck.metrics.scores import Evaluation, evaluate


@dataclass(frozen=True)
class Scored:
    dataset: Dataset
    metric: Protocol
    detections: Detections
    with_masks: Detections | None = None

    @cached_property
    def boxes(self) -> Evaluation:
        return evaluate(self.dataset.truth, self.detections, self.metric)

    @cached_property
    def masks(self) -> Evaluation | None:
        if self.with_masks is None or self.dataset.outlined is None:
            return None
        return evaluate(self.dataset.outlined, self.with_masks, self.metric)
