"""For each family of detectors: a checkpoint with lively weights, and the framework's own inference call.

A class is built from a folder to save in and the images. `detect` gives each image's boxes, scores and labels.
"""

import copy
import json
import os
from pathlib import Path

import numpy as np
import torch
import torchvision
import transformers
from PIL import Image

from detcheck.data.dataset import SAMPLE
from detcheck.models.mmdet import ops

ops.provide()

import mmdet.apis  # noqa: E402
from mmdet.utils import get_test_pipeline_cfg  # noqa: E402
from mmengine.dataset import Compose, pseudo_collate  # noqa: E402
from mmengine.logging import HistoryBuffer  # noqa: E402

from detcheck.models.mmdet.configs import read_config  # noqa: E402
from detcheck.models.mmdet.settings import forget_pretraining  # noqa: E402

BATCH_NORM = torch.nn.modules.batchnorm._BatchNorm


def photographs():
    """Of mixed sizes, upright and wide. Photographs where the real data is at hand."""
    real = os.environ.get("DETCHECK_TEST_DATA")
    paths = sorted((Path(real) / "coco130" if real else SAMPLE).rglob("*.jpg"))
    sizes = [(126, 84), (80, 120), (100, 100), (120, 90)]
    return [np.array(Image.open(path).convert("RGB").resize(size)) for path, size in zip(paths, sizes, strict=False)]


def settle_statistics(model, run):
    """Without them a deep untrained network's output vanishes or explodes, and hardly depends on the image."""

    def learn(layer, inputs):
        values = inputs[0].transpose(0, 1).flatten(1)
        if values.shape[1]:
            layer.running_mean.copy_(values.mean(dim=1))
            layer.running_var.copy_(values.var(dim=1, unbiased=False) + 0.1 * values.var(unbiased=False) + 1e-6)

    hooks = [each.register_forward_pre_hook(learn) for each in model.modules() if isinstance(each, BATCH_NORM)]
    with torch.no_grad():
        run()
    for hook in hooks:
        hook.remove()


def rows(found):
    return [found[field] for field in ("boxes", "scores", "labels")]


class Torchvision:
    def __init__(self, name, folder, images, size):
        fixed = name.startswith("ssd")
        limits = {"box_score_thresh" if "rcnn" in name else "score_thresh": 0.0}
        limits |= {} if fixed else {"min_size": size, "max_size": round(size * 1333 / 800)}
        # Few proposals, since each costs a pass of the heads.
        builder = {"rpn_post_nms_top_n_test": 20, "rpn_score_thresh": 0.0} if "rcnn" in name else {}
        top_k = {"box_detections_per_img" if "rcnn" in name else "detections_per_img": 10}
        self.classes = ["none", "cat", "dog"]
        self.model = torchvision.models.get_model(
            name, weights_backbone=None, num_classes=3, **limits, **builder, **top_k
        ).eval()
        settle_statistics(self.model, lambda: self.detect(images[:2]))
        torch.save({"model": self.model.state_dict(), "epoch": 3}, folder / "saved.pth")
        self.source = f"torchvision:{name}"
        self.keys = {"weights": str(folder / "saved.pth"), "top_k": 10} | ({} if fixed else {"input_size": size})
        self.options = {"builder": builder}
        self.nms_threshold = getattr(self.model, "roi_heads", self.model).nms_thresh

    @torch.no_grad()
    def detect(self, images):
        convert = torchvision.transforms.functional.to_tensor
        return [rows(each) for each in self.model([convert(image) for image in images])]


class Mmdet:
    def __init__(self, name, folder, images, size):
        if name.startswith("projects/"):
            name = str(Path(os.environ["DETCHECK_TEST_MMDET_CHECKOUT"]).resolve() / name)
        config = read_config(name).config
        limits = config.model.test_cfg.get("rcnn", config.model.test_cfg)
        limits.update({key: 0.0 for key in ("score_thr", "conf_thr") if key in limits})
        self.nms_threshold = limits.nms.iou_threshold if limits.get("nms", {}).get("type") == "nms" else None
        overrides = {"model.test_cfg.rpn.max_per_img": 20} if "rpn" in config.model.test_cfg else {}
        overrides |= {"model.test_cfg.nms_pre": 500} if "nms_pre" in limits else {}
        if "ViTDet" in name:  # mmdet cannot paste the mask of a box that lies wholly in the padding
            overrides["model.rpn_head.anchor_generator.scales"] = [96]
        config.merge_from_dict(overrides)
        self.keys, self.options = {"weights": str(folder / "saved.pth")}, {"overrides": overrides}
        if "rpn" in config.model.test_cfg:  # each mask costs a pass of a head
            config.model.test_cfg.rcnn.max_per_img = self.keys["top_k"] = 5
        for step in get_test_pipeline_cfg(config) if size else ():
            for key in {"scale", "size"} & step.keys():
                step[key] = tuple(round(side * size / min(step[key])) for side in step[key])
                self.keys["input_size"] = size
        forget_pretraining(config.model)
        self._start(config, None)
        for part in self.model.modules():  # these are otherwise left as the memory was
            for name_of, values in part.named_parameters(recurse=False):
                if name_of in ("level_embed", "level_embedding") or type(part).__name__ == "L2Norm":
                    torch.nn.init.normal_(values)
        self._liven(getattr(self.model, "bbox_head", None))
        if "ViTDet" in name:
            self.model.rpn_head.rpn_reg.weight.data *= 0.01
        settle_statistics(self.model, lambda: self.detect(images[:2]))
        self.classes = list(self.model.dataset_meta["classes"])
        record = {"meta": {"dataset_meta": {"classes": self.classes}}, "state_dict": self.model.state_dict()}
        torch.save(record, folder / "plain.pth")
        torch.save(record | {"message_hub": {"loss": HistoryBuffer([1.0], [1])}}, folder / "saved.pth")
        self._start(config, str(folder / "plain.pth"))
        self.source = f"mmdet:{name}"

    def _start(self, config, checkpoint):
        self.model = mmdet.apis.init_detector(copy.deepcopy(config), checkpoint, palette="random", device="cpu")
        if type(getattr(self.model, "bbox_head", None)).__name__ == "SSDHead":
            self.model.bbox_head.loss_cls = None

    @torch.no_grad()
    def _liven(self, head):
        """Random sizes are as often negative. CornerNet also pairs only corners of one class with like embeddings."""
        if type(head).__name__ == "CenterNetHead":
            head.wh_head[-1].bias += 8
        for corner in ("tl", "br") if type(head).__name__ == "CornerHead" else ():
            heat, offset, embedding = (
                getattr(head, f"{corner}_{each}")[-1][-1].conv for each in ("heat", "off", "emb")
            )
            for values in (heat.weight[1:], offset.weight, embedding.weight, embedding.bias):
                values.zero_()
            heat.weight *= 1e-3  # the hourglasses' output is in the thousands
            heat.bias[1:] = -20
            offset.bias += 16 if corner == "br" else -16

    @torch.no_grad()
    def detect(self, images):
        bgr = [image[..., ::-1].copy() for image in images]
        if len(images) == 1:
            samples = mmdet.apis.inference_detector(self.model, bgr)
        else:  # that call takes one image at a time, so this is what mmdet's test loop does with a batch
            steps = get_test_pipeline_cfg(self.model.cfg)
            pipeline = Compose([{**steps[0], "type": "mmdet.LoadImageFromNDArray"}, *steps[1:]])
            samples = self.model.test_step(pseudo_collate([pipeline({"img": each, "img_id": 0}) for each in bgr]))
        return [[each.pred_instances[field] for field in ("bboxes", "scores", "labels")] for each in samples]


class HuggingFace:
    """Narrow versions, since no published config of these can be counted on without a network."""

    def __init__(self, name, folder, images, size):
        self.classes = ["none", "cat", "dog"]
        labels = {"id2label": dict(enumerate(self.classes))}
        resnet = {"embedding_size": 16, "hidden_sizes": [16, 32, 32, 32], "depths": [1] * 4}
        shallow = {"encoder_layers": 1, "decoder_layers": 2, "num_queries": 20}
        by_shortest = {"shortest_edge": size, "longest_edge": 2 * size}
        if name == "Yolos":
            sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 32}
            config = transformers.YolosConfig(**sizes, num_detection_tokens=20, initializer_range=0.2, **labels)
        elif name == "RTDetr":
            backbone = transformers.RTDetrResNetConfig(**resnet, out_indices=[2, 3, 4])
            config = transformers.RTDetrConfig(
                backbone_config=backbone,
                encoder_in_channels=[32] * 3,
                freeze_backbone_batch_norms=False,
                **shallow,
                **labels,
            )
        else:
            backbone = transformers.ResNetConfig(**resnet, out_features=["stage4"])
            config = getattr(transformers, f"{name}Config")(backbone_config=backbone, init_std=0.2, **shallow, **labels)
        rule = {"height": size, "width": size} if name == "RTDetr" else by_shortest
        self.processor = getattr(transformers, f"{name}ImageProcessor")(size=rule)
        self.model = transformers.AutoModelForObjectDetection.from_config(config).eval()
        settle_statistics(self.model, lambda: self.detect(images[:2]))
        for part in (self.model, self.processor):
            part.save_pretrained(folder / "saved")
        self.model = transformers.AutoModelForObjectDetection.from_pretrained(folder / "saved")
        self.source, self.keys, self.options = f"hf:{folder / 'saved'}", {}, {}

    @torch.no_grad()
    def detect(self, images):
        outputs = self.model(**self.processor([Image.fromarray(image) for image in images], return_tensors="pt"))
        sizes = [image.shape[:2] for image in images]
        return [rows(each) for each in self.processor.post_process_object_detection(outputs, 0.0, sizes)]


def annotate(folder, images, found, classes):
    """A COCO data set whose objects are each image's three best detections."""
    (folder / "images").mkdir(parents=True)
    coco = {
        "images": [],
        "annotations": [],
        "categories": [{"id": at, "name": each} for at, each in enumerate(classes)],
    }
    for number, (image, (boxes, scores, labels)) in enumerate(zip(images, found, strict=True)):
        Image.fromarray(image).save(folder / "images" / f"{number}.png")
        coco["images"].append({"id": number, "file_name": f"{number}.png"})
        solid = np.flatnonzero((np.asarray(boxes[:, 2:] - boxes[:, :2]) > 0.5).all(axis=1))
        for row in solid[np.argsort(-np.asarray(scores)[solid])][:3]:
            left, top, right, bottom = boxes[row].tolist()
            box = [left, top, right - left, bottom - top]
            coco["annotations"].append({"image_id": number, "category_id": int(labels[row]), "bbox": box})
    (folder / "annotations.json").write_text(json.dumps(coco))
