"""Speed measurements: the batches, the trials of one case, and the records that they leave."""

import statistics
from collections import Counter
from collections.abc import Sequence
from typing import Annotated

import msgspec
import numpy as np

from detcheck.data.dataset import Dataset
from detcheck.data.images import ImageFile
from detcheck.errors import OutOfMemoryError
from detcheck.files import digest
from detcheck.measure.health import GpuHealth
from detcheck.measure.processes import Servers
from detcheck.measure.side import Side
from detcheck.measure.trial import CardLog, Recording, run_trial
from detcheck.measure.worker.timing import Lap

METHOD = 2  # raise it when a change to the timing or the control makes stored times incomparable
IN_DEPTH_TRIALS = 3
MAX_WAITED_SHARE = 0.1

Milliseconds = Annotated[float, msgspec.Meta(gt=0, lt=1e12)]
Share = Annotated[float, msgspec.Meta(ge=0, le=1)]


class Trial(msgspec.Struct, frozen=True, omit_defaults=True):
    """One process of the model beside one of its reference. Time that went to other programs is left out."""

    batch_ms: Annotated[tuple[Milliseconds, ...], msgspec.Meta(min_length=1)]  # the mean call of each batch
    p95_ms: Milliseconds
    cpu_share: Share
    reference_ms: Milliseconds
    reference_p95_ms: Milliseconds
    lost_share: Share = 0.0  # of the time, to other programs
    imports: int = 0  # how often the code had been imported anew before it

    @property
    def mean_ms(self) -> float:
        return statistics.fmean(self.batch_ms)


def timed_images(images: int, batch_size: int) -> list[int]:
    """Choose images for a few full batches, spread evenly over the data. A data set that is too small repeats."""
    needed = batch_size * (6 if batch_size <= 4 else 3 if batch_size <= 16 else 2)
    return [index * images // needed if images >= needed else index % images for index in range(needed)]


def timed_batches(dataset: Dataset, batch_size: int, images: Sequence[int] = ()) -> list[list[ImageFile]]:
    """Split the images to be timed, by default the usual choice, into batches."""
    files = [dataset.files[image] for image in images or timed_images(len(dataset.files), batch_size)]
    return [files[start : start + batch_size] for start in range(0, len(files), batch_size)]


def speed_protocol(dataset: Dataset, images: Sequence[int], batch_size: int) -> dict[str, str]:
    return {
        "batch size": str(batch_size),
        "timed images": digest(*(each.encode() for each in dataset.content_digests(images))),
        "timing method": str(METHOD),
    }


def to_trial(model: Recording, reference: Recording) -> Trial:
    sides = (model, reference)
    # Lost time comes off both sides by one measure or off neither, or a busy neighbour would seem to slow only one.
    waits = any(np.mean([lap.waited for batch in side.laps for lap in batch]) > MAX_WAITED_SHARE for side in sides)
    serial = all(side.serial for side in sides)

    def own_ms(lap: Lap) -> float:
        return lap.ms - serial * (lap.queued_ms if waits else lap.others_ms)

    own, other = (np.array([list(map(own_ms, batch)) for batch in side.laps]) for side in sides)
    cpu_ms = sum(lap.cpu_ms for batch in model.laps for lap in batch)
    laps = [lap for side in sides for batch in side.laps for lap in batch]
    return Trial(
        batch_ms=tuple(map(significant, own.mean(axis=1))),
        p95_ms=significant(np.percentile(own, 95)),
        cpu_share=round(min(1.0, float(cpu_ms / own.sum())), 3),
        reference_ms=significant(other.mean()),
        reference_p95_ms=significant(np.percentile(other, 95)),
        lost_share=round(sum(lap.others_ms for lap in laps) / sum(lap.ms for lap in laps), 3),
    )


def significant(value: float) -> float:
    """Five digits are more than any timing holds, and keep stored files readable."""
    return float(f"{value:.5g}")


class Trials:
    """Runs one case's trials and keeps their recordings."""

    def __init__(self, model: Side, reference: Side, batches: list[list[ImageFile]], servers: Servers) -> None:
        self._sides = (model, reference)
        self._servers = servers
        self._batches = batches
        self.health = GpuHealth(model.device)
        self.model: list[Recording] = []
        self.reference: list[Recording] = []
        self.cards: list[CardLog] = []
        self.dropped: Counter[str] = Counter()  # timed calls, by what disturbed them
        self.together = True

    def run(self) -> Trial | None:
        """One more trial, or None if it was disturbed and has been dropped."""
        card = CardLog()
        model, reference = self._record(card)
        if self.health.others_are_working():
            card.disturbances.add("another program on the GPU")
        if card.disturbances:
            self.dropped[" and ".join(sorted(card.disturbances))] += sum(map(len, model.laps))
            return None
        self.model.append(model)
        self.reference.append(reference)
        self.cards.append(card)
        return to_trial(model, reference)

    def restart(self) -> None:
        """Import the code anew, so that later trials share nothing with earlier ones."""
        for side in self._sides:
            side.server(self._servers).close()

    def _record(self, card: CardLog) -> Sequence[Recording]:
        def record(sides: Sequence[Side]) -> list[Recording]:
            in_depth = len(self.model) < IN_DEPTH_TRIALS
            return run_trial(sides, self._batches, self._servers, self.health, card, in_depth)

        # Neither side may always go first.
        step = -1 if len(self.model) % 2 else 1
        if self.together:
            try:
                return record(self._sides[::step])[::step]
            except OutOfMemoryError:
                self.together = False
        return [record([side])[0] for side in self._sides[::step]][::step]
