"""What to tell a user whose worker has died."""

import signal

from detcheck.measure.worker.server import PACKAGE

SHOWN_LINES = 15
SIGKILL = 9


def cause_of_death(status: int) -> str:
    """`status` is the server's, which passes on its worker's signal as a shell would."""
    number = -status if status < 0 else status - 128
    if number not in set(signal.Signals):
        return f"The worker exited with status {int(status)} before it answered."
    name = signal.Signals(number).name
    hint = ", which is how the system ends a process that is out of memory" if was_killed(status) else ""
    return f"The worker was killed by {name}{hint}."


def was_killed(status: int) -> bool:
    """As the system kills for memory."""
    return status in (-SIGKILL, 128 + SIGKILL)


def last_output(printed: bytes) -> list[str]:
    """The end of what the worker printed, without detcheck's own frames."""
    lines = printed.decode(errors="replace").splitlines()
    own = [line for line in lines if line.strip() and PACKAGE not in line and "<frozen" not in line]
    return ["Its last output:", *(f"  {line[:200]}" for line in own[-SHOWN_LINES:])] if own else []
