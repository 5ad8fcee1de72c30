"""The figures that people read, from one side's recordings. Times are wall-clock milliseconds a batch."""

import statistics
from collections.abc import Iterable, Sequence

import msgspec
import numpy as np

from detcheck.measure.speed import significant
from detcheck.measure.trial import Recording

# The samples that a percentile needs at 99% confidence, by MLPerf's rule.
SAMPLES_NEEDED = {"p95_ms": 130, "p99_ms": 662}


class SpeedFigures(msgspec.Struct, frozen=True, kw_only=True):
    processes: int
    samples: int
    undersampled: tuple[str, ...]
    mean_ms: float
    p50_ms: float
    p95_ms: float
    p99_ms: float
    max_ms: float
    image_ms: float
    images_per_second: float
    sustained_fps: float
    cold_start_s: float
    first_call_ms: float
    warmup_calls: int
    warmup_ms: float
    decode_ms: float
    preprocess_ms: float | None
    forward_ms: float | None
    postprocess_ms: float | None
    size_mib: float | None
    peak_host_mib: float | None
    peak_gpu_mib: float | None
    gpu_total_mib: float | None

    @property
    def peak_mib(self) -> float | None:
        return max(self.device_memory.values(), default=None)

    @property
    def device_memory(self) -> dict[str, float]:
        on_card = {"torch's GPU memory": self.peak_gpu_mib, "GPU memory": self.gpu_total_mib}
        readings = on_card if any(on_card.values()) else {"memory": self.peak_host_mib}
        return {name: mib for name, mib in readings.items() if mib}

    @property
    def stages(self) -> dict[str, float]:
        times = {
            "preprocess": self.preprocess_ms,
            "forward": self.forward_ms,
            "postprocess": self.postprocess_ms,
        }
        return {stage: ms for stage, ms in times.items() if ms is not None}


def samples_ms(recordings: Sequence[Recording]) -> list[float]:
    return [lap.ms for recording in recordings for batch in recording.laps for lap in batch]


def speed_figures(recordings: Sequence[Recording], batch_size: int) -> SpeedFigures:
    samples = samples_ms(recordings)
    mean, (p50, p95, p99) = statistics.fmean(samples), np.percentile(samples, [50, 95, 99])
    stages = [batch for each in recordings for batch in each.stage_ms]
    preprocess, forward, postprocess = (_known(batch[stage] for batch in stages) for stage in range(3))
    return SpeedFigures(
        processes=len(recordings),
        samples=len(samples),
        undersampled=tuple(name for name, needed in SAMPLES_NEEDED.items() if len(samples) < needed),
        mean_ms=significant(mean),
        p50_ms=significant(p50),
        p95_ms=significant(p95),
        p99_ms=significant(p99),
        max_ms=significant(max(samples)),
        image_ms=significant(mean / batch_size),
        images_per_second=significant(1000 * batch_size / mean),
        sustained_fps=significant(1000 * batch_size / p95),
        cold_start_s=_median(
            each.loaded.import_s + each.loaded.build_s + each.warmup_ms[0] / 1000 for each in recordings
        ),
        first_call_ms=_median(each.warmup_ms[0] for each in recordings),
        warmup_calls=statistics.median_low(len(each.warmup_ms) for each in recordings),
        warmup_ms=_median(sum(each.warmup_ms) for each in recordings),
        decode_ms=_median(ms for each in recordings for ms in each.decode_ms),
        preprocess_ms=preprocess,
        forward_ms=forward,
        postprocess_ms=postprocess,
        size_mib=recordings[0].footprint.size_mib,
        peak_host_mib=_known(each.footprint.peak_host_mib for each in recordings),
        peak_gpu_mib=_known(each.footprint.peak_gpu_mib for each in recordings),
        gpu_total_mib=_known(each.gpu_memory_mib for each in recordings),
    )


def _median(values: Iterable[float]) -> float:
    return significant(statistics.median(values))


def _known(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return _median(known) if known else None
