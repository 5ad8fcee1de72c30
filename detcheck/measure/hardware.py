"""Devices, and the names that baselines are filed under."""

import json
import os
import platform
import re
import subprocess
import sys
from dataclasses import dataclass
from functools import cache

import cpuinfo
import msgspec

from detcheck.errors import DetcheckError
from detcheck.text import counted

# Asked in a process of its own, because pytest's never opens CUDA.
LIST_GPUS = """
import json, torch
count = torch.cuda.device_count() if torch.cuda.is_available() else 0
cards = [torch.cuda.get_device_properties(index) for index in range(count)]
named = [[card.name, str(getattr(card, "uuid", ""))] for card in cards]
print("\\n" + json.dumps([torch.__version__, torch.backends.cuda.is_built(), named]))
"""
LISTING_TIMEOUT_S = 300


@dataclass(frozen=True)
class Device:
    label: str  # as test ids show it
    gpu: str | None = None
    uuid: str | None = None
    selector: str = ""  # the CUDA_VISIBLE_DEVICES that shows a worker this card alone, or none

    @property
    def kind(self) -> str:
        return "cpu" if self.gpu is None else "cuda"


class Hardware(msgspec.Struct, frozen=True):
    cpu: str
    threads: int
    gpu: str | None
    runner: str | None

    @property
    def speed_key(self) -> str:
        return self._key(f"{self.cpu} {self.threads}t")

    @property
    def accuracy_key(self) -> str:
        return self._key(self.cpu)

    @property
    def summary(self) -> str:
        return ", ".join(filter(None, (self.gpu, self.cpu, counted(self.threads, "thread"))))

    def is_named(self, words: str) -> bool:
        """Whether these whole words are in the name of the runner, or of the processor that runs the model."""
        names = (self.runner or "", self.gpu or f"{self.cpu} cpu")
        return bool(slug(words)) and any(f"-{slug(words)}-" in f"-{slug(name)}-" for name in names)

    def described(self, driver: str | None) -> dict[str, str]:
        parts = {"cpu": self.cpu, "gpu": self.gpu, "driver": driver}
        return {name: value for name, value in parts.items() if value is not None}

    def _key(self, unnamed: str) -> str:
        return "+".join(slug(part) for part in (self.runner or unnamed, self.gpu) if part)


NO_HARDWARE = Hardware("", 1, None, None)  # of detections that were read from a file


def slug(name: str) -> str:
    return "-".join(re.findall(r"[^\W_]+", re.sub(r"\((r|tm)\)", "", name.casefold())))


@cache
def cpu_name() -> str:
    # Virtual machines give several generations one brand name; family and model tell them apart.
    info = cpuinfo.get_cpu_info()
    numbers = "-".join(str(info[key]) for key in ("family", "model") if key in info)
    return f"{info.get('brand_raw') or platform.machine()} {numbers}".strip()


def find_devices(request: str) -> list[Device]:
    """`cpu`, `cuda` for every visible GPU, or `cuda:N`."""
    if request == "cpu":
        return [Device("cpu")]
    gpus = _visible_gpus()
    if request == "cuda":
        return gpus
    if (index := int(request.removeprefix("cuda:"))) >= len(gpus):
        visible = ", ".join(f"cuda:{number} ({each.gpu})" for number, each in enumerate(gpus))
        raise DetcheckError(f"There is no GPU {request}. The visible ones are: {visible}.")
    return [gpus[index]]


def _visible_gpus() -> list[Device]:
    try:
        listing = subprocess.run(
            [sys.executable, "-P", "-c", LIST_GPUS], capture_output=True, text=True, timeout=LISTING_TIMEOUT_S
        )
    except subprocess.TimeoutExpired:
        raise DetcheckError(f"No GPU answered within {LISTING_TIMEOUT_S} s. Check nvidia-smi.") from None
    if listing.returncode:
        raise DetcheckError(f"torch could not list the GPUs: {listing.stderr.strip().rpartition(chr(10))[2]}")
    version, built_with_cuda, cards = json.loads(listing.stdout.splitlines()[-1])
    restriction = os.environ.get("CUDA_VISIBLE_DEVICES")
    if not cards:
        why = "Check nvidia-smi." if built_with_cuda else "That build has no CUDA support."
        hidden = "" if restriction is None else f" CUDA_VISIBLE_DEVICES is {restriction!r}."
        raise DetcheckError(f"A GPU was asked for, but torch {version} sees no GPU. {why}{hidden}")
    selectors = restriction.split(",") if restriction else [str(index) for index in range(len(cards))]
    return [
        Device(f"cuda{index}", name, f"GPU-{uuid}" if uuid else None, selectors[index].strip())
        for index, (name, uuid) in enumerate(cards)
    ]
