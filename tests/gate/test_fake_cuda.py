"""The CUDA path on stand-ins for torch and NVML. tests/test_on_a_card.py does the same on hardware."""

import json
import re
from types import SimpleNamespace

import pynvml
import pytest

MODEL = """
import torch
from squares import Squares

class Launching(Squares):
    def __init__(self, device, on_card=True):
        assert device == "cuda" and torch.cuda.device_count() == 1
        super().__init__(device, ms=0)
        self.seconds_on_card = on_card and (0.008 if "A100" in torch.cuda.get_device_properties(0).name else 0.016)

    def forward(self, masks):
        if self.seconds_on_card:
            torch.cuda.launch(self.seconds_on_card)
        return masks
"""


@pytest.fixture
def card(project, monkeypatch, use_fake_cuda):
    """What NVML will report."""
    use_fake_cuda()
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    (project.root / "launching.py").write_text(MODEL)
    project.suite("time_budget = 1", source="python:launching:Launching")
    monkeypatch.setattr("detcheck.measure.health.UTILISATION_WINDOW_S", 0)
    state = SimpleNamespace(reasons=0, processes=0, utilisation=0, memory=0, asked_for=set())
    answers = {
        "nvmlInit": lambda: None,
        "nvmlSystemGetDriverVersion": lambda: "580.1",
        "nvmlDeviceGetHandleByUUID": lambda uuid: state.asked_for.add(uuid) or uuid,
        "nvmlDeviceGetMemoryInfo": lambda _: SimpleNamespace(used=state.memory),
        "nvmlDeviceGetClockInfo": lambda *_: 1400,
        "nvmlDeviceGetCurrentClocksEventReasons": lambda _: state.reasons,
        "nvmlDeviceGetComputeRunningProcesses": lambda _: [None] * state.processes,
        "nvmlDeviceGetUtilizationRates": lambda _: SimpleNamespace(gpu=state.utilisation),
    }
    for name, answer in answers.items():
        monkeypatch.setattr(pynvml, name, answer)
    return state


def stored(project, gpu):
    return json.loads(project.stored()[f"speed-b2.ci+nvidia-fake-{gpu}.json"])


def test_each_gpu_gets_its_cases_and_is_timed_until_its_work_is_done(project, card):
    card.reasons = pynvml.nvmlClocksEventReasonGpuIdle | pynvml.nvmlClocksEventReasonSwPowerCap
    run = project.run("--gpu", "--detcheck-save=new", "--detcheck-hardware=ci")
    assert run.verdicts == {
        "test_speed[squares-b2-cuda0]": "recorded",
        "test_speed[squares-b2-cuda1]": "recorded",
        "test_accuracy[squares-b2-cuda0]": "recorded",
        "test_accuracy[squares-b2-cuda1]": "pass",
    }, run.output
    for gpu, ms in (("a100", 8), ("t4", 16)):
        figures = stored(project, gpu)["figures"]
        assert min(figures["p50_ms"], figures["forward_ms"]) >= ms > figures["postprocess_ms"]
        assert figures["peak_gpu_mib"] == 64
    assert stored(project, "t4")["under_test"].items() >= {"driver": "580.1", "tf32 convolution": "True"}.items()
    assert card.asked_for == {"GPU-fake-0", "GPU-fake-1"}


def test_a_baseline_follows_the_card_and_not_its_index(project, card, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1,0")
    project.run("--detcheck-device=cuda:0", "--detcheck-save=new", "--detcheck-hardware=ci").assert_green("recorded")
    assert stored(project, "t4")["figures"]["p50_ms"] >= 16
    project.run("--detcheck-device=cuda:2").assert_red("error", "no GPU cuda:2", "cuda:0 (NVIDIA Fake T4)")


def test_a_model_that_stays_on_the_cpu_is_an_error(project, card):
    project.suite(source="python:launching:Launching", on_card=False)
    project.run("--detcheck-device=cuda:0").assert_red("error", "Wrong device")


@pytest.mark.parametrize(
    ("state", "cause"),
    [
        ({"reasons": pynvml.nvmlClocksEventReasonSwThermalSlowdown}, "thermal throttling"),
        ({"reasons": pynvml.nvmlClocksThrottleReasonHwPowerBrakeSlowdown}, "power brake"),
        ({"memory": 2**33, "utilisation": 80}, "another program on the GPU"),
        ({"processes": 1, "utilisation": 80}, "another program on the GPU"),
    ],
)
def test_disturbed_samples_are_dropped_and_counted(project, card, state, cause):
    vars(card).update(state)
    run = project.run("--detcheck-device=cuda:0", "--detcheck-save=new", only="speed")
    run.assert_red("inconclusive", cause)
    assert re.search(r"Dropped \d+ samples", run.output)
    assert not project.stored()
