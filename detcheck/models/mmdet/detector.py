"""An MMDetection model behind its own test pipeline."""

import copy
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import cv2
import mmdet.models  # noqa: F401  (here its import is paid once for all processes)
import torch
from mmcv.ops import batched_nms
from mmengine.dataset import Compose
from mmengine.logging import MMLogger
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import DATASETS, MODELS, init_default_scope
from torch import nn

from detcheck.data.images import Pixels
from detcheck.errors import DetcheckError
from detcheck.files import digest
from detcheck.models import candidates, checkpoints
from detcheck.models.frame import Result, TorchDetector, limited
from detcheck.models.mmdet.configs import Listed
from detcheck.models.mmdet.settings import forget_pretraining, last_limits, pipeline_for_arrays, set_limits

TRUNK = ("backbone", "neck")
DENSE_HEADS = ("bbox_head", "rpn_head")
OTHER_NETWORKS = ("encoder", "decoder", "roi_head.bbox_head", "roi_head.mask_head", "rpn_head.stages")


class MmdetDetector(TorchDetector):
    def __init__(
        self,
        listed: Listed,
        kernels: str,
        device: str,
        weights: str | None = None,
        precision: str = "fp32",
        input_size: int | None = None,
        score_threshold: float | None = None,
        nms_threshold: float | None = None,
        top_k: int | None = None,
        overrides: Mapping[str, Any] | None = None,
    ) -> None:
        config = copy.deepcopy(listed.config)
        config.merge_from_dict(dict(overrides or {}))
        steps = pipeline_for_arrays(config, input_size)
        has_threshold = set_limits(config.model, score_threshold, nms_threshold, top_k)
        self._limits = None if has_threshold else score_threshold, top_k
        self._last_stage = last_limits(config.model)
        forget_pretraining(config.model)
        self.under_test = {"mmcv kernels": kernels, "config": digest(repr((config.model, steps)).encode())}
        MMLogger.get_current_instance().setLevel("WARNING")
        cv2.setNumThreads(torch.get_num_threads())
        init_default_scope(config.get("default_scope") or "mmdet")
        self._pipeline = Compose(steps)
        self._model = model = revert_sync_batchnorm(MODELS.build(config.model))
        meta = self._load(listed, weights).get("meta", {})
        stored = meta.get("dataset_meta", meta)
        self.classes = _names(stored.get("classes") or stored.get("CLASSES")) or _names(
            _classes(config.test_dataloader.dataset)
        )
        if type(getattr(model, "bbox_head", None)).__name__ == "SSDHead":
            model.bbox_head.loss_cls = None  # mmdet 3.3 looks for one when it predicts, and SSD's head has none
        # A transformer's head, and Cascade RPN's, take each image's metadata and not only tensors.
        heads = () if hasattr(model, "decoder") or hasattr(getattr(model, "rpn_head", None), "stages") else DENSE_HEADS
        self.exportable = _parts(model, TRUNK + heads)
        super().__init__(model, device, precision, self.exportable + _parts(model, OTHER_NETWORKS))

    def __call__(self, images: list[Pixels]) -> list[Result]:
        return self._results(self._samples(images))

    def with_candidates(self, images: list[Pixels]) -> list[Result]:
        nms = self._last_stage.get("nms") or {}
        if nms.get("type") != "nms" or nms.get("class_agnostic"):
            return self(images)
        with candidates.recorded_calls(batched_nms, ("mmdet.models", "mmyolo.models")) as calls:
            samples = self._samples(images)
        # Boxes that will cut out masks are suppressed at the network's scale.
        unscaled = getattr(getattr(self._model, "roi_head", None), "with_mask", False)
        scales = [[1 / factor for factor in each.scale_factor] if unscaled else [1, 1] for each in samples]
        top_k = self._limits[1] or self._last_stage.get("max_per_img")
        return candidates.with_candidates(self._results(samples), calls, scales, top_k)

    def _samples(self, images: list[Pixels]) -> Any:
        packed = [self._pipeline({"img": cv2.cvtColor(image, cv2.COLOR_RGB2BGR), "img_id": 0}) for image in images]
        with torch.no_grad():
            return self._model.test_step({key: [each[key] for each in packed] for key in ("inputs", "data_samples")})

    def _results(self, samples: Any) -> list[Result]:
        return [limited(_result(each.pred_instances, each.ori_shape), *self._limits) for each in samples]

    def _load(self, listed: Listed, weights: str | None) -> Mapping[str, Any]:
        url = listed.weights_url
        if weights == "none":
            self._model.init_weights()  # some parameters are otherwise left as the memory was
            return {}
        if weights is not None:
            checkpoint = checkpoints.read(Path(weights))
        elif url is not None:
            checkpoint = checkpoints.download(url)
        else:
            raise DetcheckError(
                'No weights are published for this config. Set `weights` to a checkpoint, or to "none".'
            )
        checkpoints.load_into(self._model, checkpoint, weights or str(url))
        if url is not None and (weights is None or checkpoints.is_published(weights, url)):
            self.published = listed.published
        return checkpoint


def _result(found: Any, size: tuple[int, int]) -> Result:
    result = {"boxes": found.bboxes, "scores": found.scores, "labels": found.labels}
    if "masks" not in found:
        return result
    # RTMDet-Ins swaps the two scale factors, and can end a pixel or two short of the image.
    down, across = (whole - own for whole, own in zip(size, found.masks.shape[1:], strict=True))
    return result | {"masks": nn.functional.pad(found.masks, (0, across, 0, down)) if down or across else found.masks}


def _parts(model: nn.Module, paths: Sequence[str]) -> list[nn.Module]:
    named = dict(model.named_modules())
    found = (named[path] for path in paths if path in named)
    return [each for part in found for each in (part if isinstance(part, nn.ModuleList) else [part])]


def _classes(dataset: Any) -> Any:
    while "dataset" in dataset or "datasets" in dataset:
        dataset = dataset.get("dataset") or dataset["datasets"][0]
    kind = DATASETS.get(dataset["type"]) if isinstance(dataset["type"], str) else dataset["type"]
    return (dataset.get("metainfo") or {}).get("classes") or getattr(kind, "METAINFO", {}).get("classes")


def _names(classes: Any) -> list[str] | None:
    names = [classes] if isinstance(classes, str) else list(classes or ())  # ("cat") lacks its comma in many configs
    return names if names and all(isinstance(each, str) for each in names) else None
