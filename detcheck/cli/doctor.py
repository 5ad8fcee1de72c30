"""`detcheck doctor`: whether this machine is fit to gate speed."""

import contextlib
import json
import platform
import statistics
import sys
from dataclasses import asdict, dataclass, field
from functools import partial
from importlib import metadata
from pathlib import Path

import psutil
from rich.console import Console

from detcheck.data.dataset import SAMPLE, open_dataset
from detcheck.errors import DetcheckError
from detcheck.gate.timed_trials import TimedTrials
from detcheck.measure.device_lock import device_lock
from detcheck.measure.hardware import Device, Hardware, cpu_name, find_devices
from detcheck.measure.processes import Servers
from detcheck.measure.side import Side
from detcheck.measure.speed import Trials, timed_batches
from detcheck.report.progress import Update, progress
from detcheck.suite import Model, Settings
from detcheck.verdict.change import resolution
from detcheck.verdict.machine import too_busy, too_coarse
from detcheck.verdict.sequential import MIN_BASELINE_TRIALS, gather_baseline

DETECTOR = "python:detcheck.models.tiny:TinyDetector"
PACKAGES = (
    "detcheck",
    "torch",
    "torchvision",
    "numpy",
    "pillow",
    "transformers",
    "mmdet",
    "onnxruntime",
    "onnxruntime-gpu",
)
LOST_SHARE = 0.02


@dataclass
class Examined:
    device: str
    machine: str = ""  # what its baselines are filed under
    versions: dict[str, str] = field(default_factory=dict)
    cpu_load: float | None = None
    lost_share: float | None = None
    resolution: float | None = None
    problems: list[str] = field(default_factory=list)


def doctor(request: str | None, budget: float, seconds: float, as_json: bool) -> bool:
    """Return whether every device is fit. With no `request`, that is each GPU or, if there is none, the CPU."""
    examined, note = [], ""
    try:
        devices = find_devices(request or "cuda")
    except DetcheckError as error:
        devices, note = (
            ([], "") if request else ([Device("cpu")], f"No GPU: {str(error).partition('but ')[2] or error}")
        )
        examined += [Examined(request, problems=[str(error)])] if request else []
    for device in devices:
        with (
            progress(Console(stderr=True), device.label, 0) as update,
            device_lock(device, partial(update, "waiting for another run")),
        ):
            examined.append(_examine(device, budget, seconds, update))
    fit, versions = not any(each.problems for each in examined), _versions()
    if as_json:
        print(json.dumps({"fit": fit, "versions": versions, "devices": list(map(asdict, examined))}))
        return fit
    print(_listed(versions), f"{cpu_name()}, {psutil.cpu_count()} logical cores", *filter(None, [note]), sep="\n")
    for each in examined:
        print(f"\n{each.device}: {'not fit' if each.problems else 'fit'} to gate a slowdown of {budget:.1%}")
        print(*(f"  {line}" for line in [*_findings(each), *each.problems]), sep="\n")
    return fit


def _examine(device: Device, budget: float, seconds: float, update: Update) -> Examined:
    """It times the bundled detector beside the control, as saving a baseline does."""
    found = Examined(
        device.label, Hardware(cpu_name(), 1, device.gpu, None).speed_key, cpu_load=psutil.cpu_percent(1) / 100
    )
    if too_busy(found.cpu_load or 0):
        found.problems.append("Other programs keep the CPU busy. Stop them, or gate with --detcheck-against=REF.")
    here = Path(__file__).parent
    side = Side(Model("tiny", Settings(source=DETECTOR), here), here, device, sys.executable)
    with contextlib.closing(Servers()) as servers:
        trials = Trials(side, side.control(), timed_batches(open_dataset(SAMPLE), 1), servers)
        try:
            kept = gather_baseline(TimedTrials(trials, seconds, 0, partial(update, "processes")), budget)
        except DetcheckError as error:
            found.problems.append(f"The bundled detector does not run: {error}")
            return found
    if device.gpu is not None and not trials.health.available:
        found.problems.append("NVML cannot find this card, so throttling and other users would go unnoticed.")
    found.problems += [f"Trials were disturbed by {cause}." for cause in trials.dropped]
    if len(kept) >= MIN_BASELINE_TRIALS:
        seen = trials.model[0].under_test | Hardware(cpu_name(), 1, device.gpu, None).described(trials.health.driver)
        found.versions = {name: seen[name] for name in ("gpu", "driver", "cuda", "cudnn") if name in seen}
        found.resolution, found.lost_share = resolution(kept), statistics.fmean(each.lost_share for each in kept)
        if too_coarse(found.resolution, budget):
            found.problems.append(
                "That is too coarse: stored baselines would be inconclusive. --detcheck-against=REF is finer."
            )
    return found


def _findings(found: Examined) -> list[str]:
    lines = [_listed(found.versions)] if found.versions else []
    if found.cpu_load is not None:
        lines += [f"Its baselines are filed under {found.machine}, unless --detcheck-hardware names it."]
        lines += [f"Other programs used {found.cpu_load:.0%} of the CPU before the trials."]
    if (found.lost_share or 0) >= LOST_SHARE:
        lines.append(f"They took {found.lost_share:.0%} of the model's time.")
    if found.resolution is not None:
        lines.append(f"The smallest slowdown that it resolves against a stored baseline is {found.resolution:.1%}.")
    return lines


def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for name in PACKAGES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


def _listed(versions: dict[str, str]) -> str:
    return ", ".join(f"{name} {value}" for name, value in versions.items())
