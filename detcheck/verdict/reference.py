"""What a measurement is judged against."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Generic, Literal, TypeVar

from detcheck.metrics.agreement import Agreement
from detcheck.metrics.bootstrap import Shift
from detcheck.metrics.operating.pair import OperatingPair
from detcheck.store.acceptances import Acceptance
from detcheck.store.baselines import AccuracyBaseline, CrowdScores, SpeedBaseline
from detcheck.verdict.budgets import Budgets

# What one side did, whether it is stored or fresh. Miss rates alone are what `detcheck diff` has of a crowd.
Measurement = SpeedBaseline | AccuracyBaseline | CrowdScores
M = TypeVar("M", bound=Measurement)

Kind = Literal["stored", "revision", "environment", "parent"]  # all but the first are measured in the same run


@dataclass(frozen=True)
class Reference(Generic[M]):
    kind: Kind
    measurement: M | None  # None where nothing is stored
    budgets: Budgets  # those that hold for this comparison
    name: str = ""  # of the revision or the parent
    acceptance: Acceptance | None = None  # None where no loss can be accepted
    # Paired intervals need both sides' detections and the data, which the measurements do not hold.
    crowd_intervals: Mapping[str, Shift] = field(default_factory=dict)
    operating: OperatingPair | None = None  # without it, the outlines in the measurements stand in
    agreement: Agreement | None = None
    scored_as_revision: bool = False

    @property
    def parent(self) -> str | None:
        return self.name if self.kind == "parent" else None
