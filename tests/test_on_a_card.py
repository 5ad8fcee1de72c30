"""The CUDA path on real hardware, with no network. Run through scripts/check_gpu.py."""

import json
import sys
from pathlib import Path

import pytest

from detcheck.measure.hardware import find_devices
from detcheck.measure.health import GpuHealth

pytestmark = pytest.mark.gpu

REPOSITORY = Path(__file__).parents[1]
FIRST_CARD = "--detcheck-device=cuda:0"
MODELS = """
import torch
from squares import Squares
from torchvision.models.detection import ssdlite320_mobilenet_v3_large
from detcheck.models.tiny import TinyDetector

class Twice(TinyDetector):
    def __call__(self, images):
        super().__call__(images)
        return super().__call__(images)

class OnTheCpu(TinyDetector):
    def __init__(self, device):
        super().__init__("cpu")

class TooLarge(TinyDetector):
    def forward(self, batch):
        return torch.empty(2**42, device=self.device)

class NeverWaits(Squares):
    def forward(self, masks):
        torch.cuda._sleep(100_000_000)  # clock cycles: over 25 ms below 4 GHz
        self.held = torch.empty(2**20, device="cuda")
        return masks

def ssdlite(device, weights):
    network = ssdlite320_mobilenet_v3_large(weights_backbone=None).eval().to(device)
    @torch.no_grad()
    def detect(images):
        return network([torch.from_numpy(each).to(device).permute(2, 0, 1) / 255 for each in images])
    detect.module = network
    return detect
"""


@pytest.fixture
def suite(project):
    (project.root / "on_card.py").write_text(MODELS)

    def suite(factory, lines=""):
        project.suite(f'data = "sample"\nbatch_sizes = [16]\n{lines}', name="tiny", source=f"python:on_card:{factory}")

    return suite


def speed_baseline(project):
    return json.loads(next(content for name, content in project.stored().items() if name.startswith("speed")))


def test_nvml_finds_every_card():
    for device in find_devices("cuda"):
        health = GpuHealth(device)
        assert health.available
        assert health.driver()
        assert health.clock_mhz()
        assert not health.others_are_working()


def test_every_card_records_then_passes_and_a_slower_model_regresses(project, suite):
    suite("TinyDetector")
    assert project.run("--gpu", "--detcheck-save=new").status == 0
    baseline = speed_baseline(project)
    assert min(baseline["figures"]["peak_gpu_mib"], baseline["figures"]["gpu_total_mib"]) > 1
    assert {"cuda", "cudnn", "driver", "gpu", "tf32 matmul"} <= baseline["under_test"].keys()
    project.run("--gpu").assert_green()
    suite("Twice")
    project.run(FIRST_CARD, only="speed").assert_red("regressed")


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_accuracy_on_every_card_meets_the_baseline_from_the_cpu(project, suite, precision):
    suite("TinyDetector", f'precision = "{precision}"')
    project.run("--gpu", f"--detcheck-baselines={REPOSITORY / 'baselines'}", only="accuracy").assert_green()


@pytest.mark.parametrize("variant", ['precision = "fp16"', 'precision = "bf16"', "compile = true"])
def test_a_variant_keeps_its_parents_accuracy_on_the_card(project, suite, variant):
    suite("TinyDetector", f'crowd_class = "person"\n[models.variant]\nparent = "tiny"\n{variant}')
    project.run(FIRST_CARD, "--detcheck-save=new", only="accuracy").assert_green("recorded")


@pytest.mark.parametrize("name", ["maskrcnn_resnet50_fpn", "retinanet_resnet50_fpn"])
def test_torchvisions_models_are_timed_in_half_precision_beside_their_parents(project, name):
    project.suite(
        'data = "sample"\nweights = "none"\n[models.half]\nparent = "squares"\nprecision = "fp16"',
        source=f"torchvision:{name}",
    )
    project.run(FIRST_CARD, "--detcheck-save=new", "-k", "half", only="speed").assert_green("recorded")


def test_work_that_the_model_never_waits_for_is_timed(project, suite):
    project.suite(source="python:on_card:NeverWaits")
    project.run(FIRST_CARD, "--detcheck-save=new", only="speed").assert_green("recorded")
    assert speed_baseline(project)["figures"]["p50_ms"] > 25


def test_an_unchanged_torchvision_model_passes_side_by_side(project, suite):
    suite("ssdlite", 'weights = "none"')
    project.run(FIRST_CARD, f"--detcheck-against-python={sys.executable}", only="speed").assert_green("pass")


@pytest.mark.parametrize(("factory", "cause"), [("OnTheCpu", "Wrong device"), ("TooLarge", "out of memory")])
def test_faults_of_the_card_are_named(project, suite, factory, cause):
    suite(factory)
    project.run(FIRST_CARD, only="accuracy").assert_red("error", cause)
