"""What each adapter adds to its framework's own pre- and post-processing, with the networks stubbed out.

python benchmarks/self/adapters.py IMAGE_FOLDER
"""

import copy
import os
import sys
import tempfile
import time
from pathlib import Path

os.environ.update(OMP_NUM_THREADS="1", ORT_DISABLE_TELEMETRY="1", YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false")

import numpy as np
import torch
from PIL import Image
from torch.utils._pytree import tree_map_only

from detcheck.models.outputs import to_host
from detcheck.models.spec import Conversion, import_factory

IMAGES, ROUNDS = 8, 25


def stub(networks):
    """Each answers with what it gave the first time that it saw inputs of these shapes."""

    def remembering(forward):
        answers = {}

        def answer(*args, **kwargs):
            key = repr(tree_map_only(torch.Tensor, lambda each: each.shape, (args, kwargs)))
            if key not in answers:
                answers[key] = forward(*args, **kwargs)
            return copy.copy(answers[key])

        return answer

    for network in networks:
        network.forward = remembering(network.forward)


def torchvision_pair():
    from torchvision.models import get_model_weights

    name = "ssdlite320_mobilenet_v3_large"
    detector = import_factory(f"torchvision:{name}")("cpu", weights="none", score_threshold=0.05)
    stub(detector.networks)
    preset = get_model_weights(name).DEFAULT.transforms()
    return detector, lambda image, bgr: detector.module([preset(torch.from_numpy(image).permute(2, 0, 1).contiguous())])


def hf_pair():
    detector = import_factory("hf:facebook/detr-resnet-50")("cpu")
    stub(detector.networks)
    processor = detector._processor

    def own(image, bgr):
        outputs = detector.module(**processor([image], return_tensors="pt"))
        return processor.post_process_object_detection(outputs, 0.0, [image.shape[:2]])

    return detector, own


def mmdet_pair():
    detector = import_factory("mmdet:rtmdet_tiny_8xb32-300e_coco")("cpu", weights="none", score_threshold=0.05)
    from mmdet.apis import inference_detector

    stub(detector.networks)
    detector.module.cfg = None
    # It gets the same pipeline, ready made, and its image already in BGR.
    return detector, lambda image, bgr: inference_detector(detector.module, bgr, detector._pipeline)


def onnx_pair():
    from ultralytics import YOLO

    os.chdir(tempfile.mkdtemp())
    YOLO("yolo11n.yaml").save("yolo11n.pt")
    theirs = YOLO(path := YOLO("yolo11n.pt").export(format="onnx", simplify=False, verbose=False), task="detect")
    theirs(np.zeros((8, 8, 3), np.uint8), conf=0.001, verbose=False)
    detector = import_factory(f"onnx:{path}")("cpu", outputs="yolo", resize="letterbox", resizer="opencv")
    rng = np.random.default_rng(0)
    table = np.vstack([rng.uniform(20, 600, (4, 8400)), rng.random((80, 8400)) * (rng.random((80, 8400)) < 0.001)])
    table = table[None].astype(np.float32)  # about 650 candidates
    detector.session.run = lambda *_: [table.copy()]
    predictor = theirs.predictor
    predictor.batch = [[""]]

    def own(image, bgr):
        return predictor.postprocess(torch.from_numpy(table.copy()), predictor.preprocess([bgr]), [bgr])

    return detector, own


def export_pair():
    """The bundled network behind detcheck's stand-in, against a plain call of the same session. Nothing is stubbed."""
    from detcheck.data.images import ImageFile
    from detcheck.models.tiny import TinyDetector
    from detcheck.models.variants import graphs

    detector, plain, plan = TinyDetector("cpu"), TinyDetector("cpu"), Conversion(tempfile.mkdtemp())
    graphs.make(detector, plan, [ImageFile(str(each), None) for each in paths[:2]], "cpu")
    graphs.install(detector, plan, "cpu")
    session = detector.module.forward._session
    plain.infer = lambda pixels: list(map(torch.from_numpy, session.run(None, {"input_0": pixels.numpy()})))
    return detector, lambda image, bgr: plain([image])


def milliseconds(call, *arguments):
    start = time.perf_counter()
    call(*arguments)
    return 1000 * (time.perf_counter() - start)


@torch.no_grad()
def compare(name, detector, own):
    def adapter(image, bgr):
        return to_host(detector([image]))

    times = {adapter: [], own: []}
    for turn in range(ROUNDS + 1):
        for image in images:
            bgr = image[..., ::-1].copy()
            for call in list(times)[:: 1 if turn % 2 else -1]:
                times[call].append(milliseconds(call, image, bgr))
    ours, theirs = (np.array(each[IMAGES:]) for each in times.values())
    medians = f"own {np.median(theirs):.2f} ms, detcheck {np.median(ours):.2f} ms"
    print(f"{name}: {medians}, added {np.median(ours - theirs):+.2f} ms")


if __name__ == "__main__":
    paths = sorted(Path(sys.argv[1]).resolve().glob("*.jpg"))[:IMAGES]
    images = [np.array(Image.open(path).convert("RGB")) for path in paths]
    for pair in (torchvision_pair, hf_pair, mmdet_pair, onnx_pair, export_pair):
        compare(pair.__name__.removesuffix("_pair"), *pair())
