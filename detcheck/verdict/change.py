"""How much slower a model became, with an interval. A process is one observation; the maths is on log times."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import stdtrit

from detcheck.data.columns import Floats
from detcheck.measure.speed import Trial
from detcheck.store.checks import Change

Statistic = Literal["mean", "p95"]

CONFIDENCE = 0.995  # one-sided, for each look at the evidence
TRIM = 0.15  # of the processes at each end: a hiccup of the host must not decide a verdict
# The processes of one run have luck in common, from their server and the state of the host, which more of them
# cannot average out. It is taken to be a share of the variance between processes, and never less than a minimum.
SHARED_VARIANCE = 0.07
SHARED_WITH_CONTROL = 0.2  # a control follows a model less closely than its copy does; divided among the imports
SHARED_LUCK = 0.004
LOAD_ERROR = 0.1  # what the control may miss, for each share of the time that other programs take
SLOPE_STIFFNESS = 0.03  # how much the control must have varied before the data overrule the assumed slope
SLOPE_ERROR = 0.08
MAX_SLOPE = 1.5


class _Mean(NamedTuple):
    value: float
    variance: float
    degrees: int
    shared: float  # the variance that its processes have in common


def paired_change(trials: Sequence[Trial], statistic: Statistic) -> Change:
    """Against a model that ran beside this one."""
    reference = [each.reference_ms if statistic == "mean" else each.reference_p95_ms for each in trials]
    ratio = _trimmed_mean(_log_times(trials, statistic) - np.log(reference), SHARED_VARIANCE)
    return _change(ratio.value, [ratio])


def stored_change(stored: Sequence[Trial], now: Sequence[Trial], statistic: Statistic, corrected: bool) -> Change:
    """Against stored times. `corrected` lets the control take the machine's part out of the change."""
    machine = float(_log_control(now).mean() - _log_control(stored).mean())
    load = float(np.mean([each.lost_share for each in now]) - np.mean([each.lost_share for each in stored]))
    # A model that waits is hardly slowed by other programs, once its time in their queue is left out.
    computing = float(np.median([each.cpu_share for each in stored]))

    def at(slope: float) -> Change:
        before, after = (_corrected_mean(each, statistic, slope) for each in (stored, now))
        doubt = (SLOPE_ERROR * slope * machine) ** 2 + (LOAD_ERROR * load) ** 2
        change = _change(after.value - before.value, [before, after], doubt, math.expm1(machine))
        return replace(change, leeway=max(load, 0), hidden=max(-load, 0) * computing)

    fitted = at(_slope(stored, now))
    if corrected:
        return fitted
    # The control excuses nothing here, but a faster one still means that slower code cannot be ruled out.
    raw = at(0.0)
    hidden = raw.hidden + max(fitted.estimate - raw.estimate, 0)
    return replace(raw, high=max(raw.high, fitted.high), corrected=False, hidden=hidden)


def scaled(change: Change, factor: float) -> Change:
    """Return the change that the model would show if its times were multiplied by `factor`."""
    estimate, low, high = ((1 + share) * factor - 1 for share in (change.estimate, change.low, change.high))
    return replace(change, estimate=estimate, low=low, high=high)


def baseline_error(trials: Sequence[Trial]) -> float:
    """The standard error that these trials would bring into every later comparison."""
    mean = _corrected_mean(trials, "mean", _slope(trials))
    return math.sqrt(mean.variance + mean.shared)


def resolution(trials: Sequence[Trial]) -> float:
    """The smallest slowdown that a run as long as this baseline's tells from none."""
    mean = _corrected_mean(trials, "mean", _slope(trials))
    return _change(0.0, [mean, mean]).high


def _corrected_mean(trials: Sequence[Trial], statistic: Statistic, slope: float) -> _Mean:
    sizes = np.unique([each.imports for each in trials], return_counts=True)[1]
    shared = SHARED_WITH_CONTROL * float(((sizes / len(trials)) ** 2).sum())
    return _trimmed_mean(_log_times(trials, statistic) - slope * _log_control(trials), shared)


def _slope(*sides: Sequence[Trial]) -> float:
    """How closely the model's time follows the control's: 1 for computing, 0 for waiting.

    It is fitted within each side, so that no change of code can leak into it, and leans on the share of its
    time that the model spends computing.
    """
    model = np.concatenate([_centred(_log_times(side, "mean")) for side in sides])
    control = np.concatenate([_centred(_log_control(side)) for side in sides])
    assumed = min(np.median([each.cpu_share for each in side]) for side in sides)
    fitted = (model @ control + SLOPE_STIFFNESS * assumed) / (control @ control + SLOPE_STIFFNESS)
    return float(np.clip(fitted, 0, MAX_SLOPE))


def _trimmed_mean(values: Floats, shared_share: float) -> _Mean:
    """Yuen's trimmed mean, whose variance comes from the winsorised values."""
    cut = int(TRIM * len(values))
    kept = np.sort(values)[cut : len(values) - cut]
    squares = float((_centred(values.clip(kept[0], kept[-1])) ** 2).sum())
    spread = squares / (len(kept) - 1)
    return _Mean(float(kept.mean()), spread / len(kept), len(kept) - 1, shared_share * spread)


def _change(log_ratio: float, means: list[_Mean], doubt: float = 0.0, machine: float | None = None) -> Change:
    variance = sum(mean.variance + mean.shared for mean in means) + SHARED_LUCK**2 + doubt
    # Welch's degrees of freedom. A few processes that agree by chance must not earn a narrow interval.
    welch = variance**2 / max(sum(mean.variance**2 / mean.degrees for mean in means), 1e-30)
    degrees = min(welch, sum(mean.degrees for mean in means))
    margin = min(float(stdtrit(degrees, CONFIDENCE)) * math.sqrt(variance), 20)
    return Change(math.expm1(log_ratio), math.expm1(log_ratio - margin), math.expm1(log_ratio + margin), machine)


def _log_times(trials: Sequence[Trial], statistic: Statistic) -> Floats:
    return np.log([each.mean_ms if statistic == "mean" else each.p95_ms for each in trials])


def _log_control(trials: Sequence[Trial]) -> Floats:
    return np.log([each.reference_ms for each in trials])


def _centred(values: Floats) -> Floats:
    return values - float(values.mean())
