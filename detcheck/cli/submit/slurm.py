"""Starting jobs through submitit, and seeing them end."""

import getpass
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from detcheck.errors import DetcheckError

try:
    import submitit
except ModuleNotFoundError:
    raise DetcheckError("`detcheck submit` needs submitit. Install it: pip install submitit") from None

SQUEUE_TRIES, SQUEUE_PAUSE_S = 10, 30


@dataclass(frozen=True)
class Target:
    partition: str | None
    gpu_type: str | None

    def __str__(self) -> str:
        return " ".join(filter(None, (self.partition, self.gpu_type))) or "default partition"


@dataclass(frozen=True)
class Resources:
    gpu: bool
    minutes: int
    cpus: int
    memory: str | None
    sbatch: dict[str, str | bool]  # any further options


def start(command: Sequence[str], root: Path, name: str, target: Target, resources: Resources, logs: Path) -> str:
    """Return the job's id."""
    parameters: dict[str, Any] = {
        "job_name": f"detcheck-{name}",
        "partition": target.partition,
        "gres": f"gpu:{target.gpu_type}:1" if target.gpu_type else "gpu:1" if resources.gpu else None,
        "time": resources.minutes,
        "signal_delay_s": 1,  # nothing is requeued, so a job may use all its time
        "cpus_per_task": resources.cpus,
        "mem": resources.memory,
        "stderr_to_stdout": True,
        "use_srun": False,
        "setup": ["export HF_HUB_OFFLINE=1"],
        "additional_parameters": {"no-requeue": True, **resources.sbatch},
    }
    try:
        executor = submitit.SlurmExecutor(logs)
        executor.update_parameters(**parameters)
        return executor.submit(subprocess.call, list(command), cwd=str(root)).job_id
    except (RuntimeError, OSError) as error:
        raise DetcheckError(f"Slurm did not take the job for {name} on {target}: {error}") from None


def queued() -> set[str]:
    """This user's waiting and running jobs. submitit would ask sacct, which many clusters lack."""
    command = ["squeue", "--noheader", "--all", "--format=%i", f"--user={getpass.getuser()}"]
    for _ in range(SQUEUE_TRIES):
        if (done := subprocess.run(command, capture_output=True, text=True)).returncode == 0:
            return set(done.stdout.split())
        time.sleep(SQUEUE_PAUSE_S)
    raise DetcheckError(
        f"squeue keeps failing: {done.stderr.strip()}\nThe jobs go on. Add --resume to wait for them again."
    )
