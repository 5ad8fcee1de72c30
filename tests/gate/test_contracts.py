import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from detcheck.contracts.runner import verify

BROKEN_MMCV = """
import torchvision.ops

def nms(boxes, scores, threshold):
    {}
    return None, torchvision.ops.nms(boxes, scores, threshold).sort().values
"""


@pytest.fixture
def contracts(project):
    shutil.copy(Path(__file__).parents[2] / "benchmarks" / "test_contracts.py", project.root / "benchmarks")
    return lambda name, *options: project.run(f"benchmarks/test_contracts.py::test_contract[{name}]", *options)


@pytest.fixture
def install_mmcv(project, monkeypatch):
    def few_cases(properties, kernel):  # tests/contracts holds the other kernels to all of them
        verify([replace(each, examples=10) for each in properties], kernel)

    def install(first_line):
        (project.root / "mmcv").mkdir()
        for name, text in (("__init__", ""), ("_ext", ""), ("ops", BROKEN_MMCV.format(first_line))):
            (project.root / "mmcv" / f"{name}.py").write_text(text)

    monkeypatch.setattr("detcheck.gate.contracts.verify", few_cases)
    return install


def test_compiled_mmcv_is_checked_in_the_worker_beside_the_others(install_mmcv, contracts):
    install_mmcv("")
    run = contracts("nms-cpu")
    run.assert_red("regressed", "mmcv.ops.nms in float32 breaks its contract", "not in order of falling score")
    assert run.tests["test_contract[nms-cpu]"].failure.count("breaks its contract") == 1


def test_a_kernel_that_crashes_is_an_error_and_pytest_lives(install_mmcv, contracts):
    install_mmcv("import ctypes; ctypes.string_at(0)")
    contracts("nms-cpu").assert_red("error", "While checking mmcv.ops.nms", "SIGSEGV")


def test_the_contracts_of_the_host_pass(contracts):
    contracts("assignment").assert_green("pass")


def test_the_contracts_fail_on_a_gpu_that_is_absent(contracts, monkeypatch, use_fake_cuda):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    use_fake_cuda()
    contracts("iou-cuda", "--gpu").assert_red("error", "GPU")


def test_a_models_own_environment_gets_cases_of_its_own(project, contracts):
    project.suite('python = "no-such-python"')
    contracts("iou-cpu-squares").assert_red("error", "Cannot start the Python")
