"""Whether a machine is fit to gate speed, for `detcheck doctor`."""

BUSY_CPU = 0.25  # of all cores


def too_busy(cpu_load: float) -> bool:
    return cpu_load > BUSY_CPU


def too_coarse(resolution: float, budget: float) -> bool:
    """Say whether a baseline that detects only this slowdown would leave its case inconclusive."""
    return resolution > 2 * budget
