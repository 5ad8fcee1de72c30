import json
import os
from pathlib import Path

import pytest
from transformers import YolosConfig, YolosImageProcessor, YolosModel

from detcheck.errors import DetcheckError
from detcheck.models.hf import HuggingFaceDetector
from detcheck.models.tiny.detector import WEIGHTS

REPOSITORY = Path(__file__).parents[2]
DETR = "facebook/detr-resnet-50"
HUB_CACHE = os.environ.get("HF_HOME") or str(Path.home() / ".cache" / "huggingface")


@pytest.fixture(autouse=True)
def _keep_the_hub_cache(monkeypatch):
    monkeypatch.setenv("HF_HOME", HUB_CACHE)  # pytester moves the home folder


@pytest.mark.parametrize(("model", "cases"), [("tiny", 3), pytest.param("detr", 1, marks=pytest.mark.slow)])
def test_the_default_suite_meets_its_committed_accuracy_baselines(project, model, cases):
    suite, baselines = REPOSITORY / "benchmarks" / "suite.toml", REPOSITORY / "baselines"
    run = project.run(f"--detcheck-suite={suite}", f"--detcheck-baselines={baselines}", "-k", model, only="accuracy")
    run.assert_green("pass")
    assert len(run.tests) == cases
    assert Path(WEIGHTS).stat().st_size <= 2_000_000


def test_a_checkpoint_that_lacks_tensors_is_an_error_and_not_a_random_model(tmp_path):
    config = YolosConfig(hidden_size=16, num_hidden_layers=1, num_attention_heads=1, intermediate_size=16)
    for part in (YolosModel(config), YolosImageProcessor()):
        part.save_pretrained(tmp_path / "headless")
    with pytest.raises(DetcheckError, match=r"headless lacks.*bbox_predictor"):
        HuggingFaceDetector(str(tmp_path / "headless"), "cpu")


@pytest.mark.slow
def test_detr_scores_as_published_on_real_images_and_regresses_when_fed_bgr(project, real_data):
    settings, data = "batch_sizes = [1]\nthreads = 2", f"--detcheck-data={real_data / 'coco130'}"
    project.suite(settings, name="detr", source=f"hf:{DETR}")
    project.run(data, "--detcheck-save=new", only="accuracy").assert_green("recorded")
    assert 100 * json.loads(project.stored()["accuracy-b1.json"])["scores"]["mAP"] == pytest.approx(40.61, abs=0.1)
    (project.root / "bgr.py").write_text(
        "from detcheck.models.hf import HuggingFaceDetector\n"
        "class Bgr(HuggingFaceDetector):\n"
        "    def __init__(self, device):\n"
        f"        super().__init__({DETR!r}, device)\n"
        "    def preprocess(self, images):\n"
        "        return super().preprocess([image[..., ::-1].copy() for image in images])\n"
    )
    project.suite(settings, name="detr", source="python:bgr:Bgr")
    project.run(data, only="accuracy").assert_red("regressed", "mAP fell from 40.")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::torch.jit.TracerWarning")
def test_a_users_export_of_detr_scores_as_detr_at_both_batch_sizes(project, real_data):
    import torch
    from transformers import AutoModelForObjectDetection

    network, example = (
        AutoModelForObjectDetection.from_pretrained(DETR),
        (torch.zeros(2, 3, 64, 96), torch.ones(2, 64, 96).long()),
    )
    names = {"input_names": ["pixel_values", "pixel_mask"], "output_names": ["logits", "pred_boxes"]}
    axes = {"pixel_values": [0, 2, 3], "pixel_mask": [0, 1, 2]}
    torch.onnx.export(network, example, project.root / "detr.onnx", dynamo=False, dynamic_axes=axes, **names)
    shared = "images = 40\ninput_size = 320\nbatch_sizes = [1, 2]"
    declared = 'outputs = "detr", resize = "shortest", mean = [0.485, 0.456, 0.406], std = [0.229, 0.224, 0.225]'
    graph = (
        f'[models.graph]\nparent = "detr"\nsource = "onnx:../detr.onnx"\nclasses = "coco91"\noptions = {{ {declared} }}'
    )
    project.suite(f"{shared}\n{graph}\n{shared}", name="detr", source=f"hf:{DETR}")
    run = project.run(f"--detcheck-data={real_data / 'coco130'}", "--detcheck-save=new", "-k", "graph", only="accuracy")
    run.assert_green("recorded")
