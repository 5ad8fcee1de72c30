"""`torchvision:NAME`: one of torchvision's detectors."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import torch
import torchvision.models.detection
from torch import nn
from torchvision.models import WeightsEnum, get_model, get_model_weights, list_models

from detcheck.data.images import Pixels
from detcheck.errors import DetcheckError
from detcheck.models import candidates, checkpoints
from detcheck.models.frame import Result, TorchDetector, scaled_sides
from detcheck.models.spec import Factory

EXPORTABLE = ("backbone", "head", "rpn.head")
# These take as many regions as were proposed, perhaps none.
REGION_HEADS = tuple(
    f"roi_heads.{kind}_{part}" for kind in ("box", "mask", "keypoint") for part in ("head", "predictor")
)
WITHOUT_EPS = tuple(f"{kind}_resnet50_fpn" for kind in ("fasterrcnn", "maskrcnn", "keypointrcnn", "retinanet"))
PUBLISHED = {"box_map": "boxes", "mask_map": "masks"}


def factory(target: str) -> Factory:
    if target not in (names := list_models(torchvision.models.detection)):
        raise DetcheckError(f"torchvision has no detector {target!r}. It has: {', '.join(names)}.")
    return partial(TorchvisionDetector, target)


class TorchvisionDetector(TorchDetector):
    def __init__(
        self,
        name: str,
        device: str,
        weights: str | None = None,
        precision: str = "fp32",
        input_size: int | None = None,
        score_threshold: float | None = None,
        nms_threshold: float | None = None,
        top_k: int | None = None,
        builder: Mapping[str, Any] | None = None,
        frozen_eps: float | None = None,
    ) -> None:
        published = get_model_weights(name).DEFAULT
        self.classes = published.meta["categories"]
        options = {"weights_backbone": None, **(builder or {})}
        if weights == "none":
            model = get_model(name, **options)
        elif weights is None or checkpoints.is_published(weights, published.url):
            model = _as_published(name, published, weights, options)
            scores = published.meta["_metrics"]["COCO-val2017"]
            if "kp_map" not in scores:  # those are scored on people alone
                self.published = {kind: scores[key] for key, kind in PUBLISHED.items() if key in scores}
        else:
            model, count = _fine_tuned(name, weights, len(self.classes), options, frozen_eps)
            self.classes = self.classes if count == len(self.classes) else None
        _configure(model, input_size, score_thresh=score_threshold, nms_thresh=nms_threshold, detections_per_img=top_k)
        parts = dict(model.named_modules())
        self.exportable = [parts[path] for path in EXPORTABLE if path in parts]
        regional = [parts[path] for path in REGION_HEADS if path in parts]
        super().__init__(model, device, precision, self.exportable + regional)

    def __call__(self, images: list[Pixels]) -> list[Result]:
        planes = [torch.from_numpy(image).to(self.device).permute(2, 0, 1) for image in images]
        with torch.no_grad():
            results: list[Result] = self.module([each.contiguous().float().div_(255) for each in planes])
        return results

    def with_candidates(self, images: list[Pixels]) -> list[Result]:
        model: Any = self.module
        resized: list[tuple[int, int]] = []
        hook = model.transform.register_forward_hook(lambda _, __, given: resized.extend(given[0].image_sizes))
        with hook, candidates.recorded_calls(torchvision.ops.batched_nms, ("torchvision.ops.boxes",)) as calls:
            results = self(images)
        scales = [
            (image.shape[1] / width, image.shape[0] / height)
            for image, (height, width) in zip(images, resized, strict=True)
        ]
        return candidates.with_candidates(results, calls, scales, getattr(model, "roi_heads", model).detections_per_img)


def _as_published(name: str, published: Any, path: str | None, options: Mapping[str, Any]) -> nn.Module:
    """The builder freezes and alters some normalisation layers only if it loads the weights itself."""
    checkpoint = checkpoints.download(published.url, check_hash=True) if path is None else checkpoints.read(Path(path))
    with mock.patch.object(published, "get_state_dict", return_value=checkpoint):
        try:
            model: nn.Module = get_model(name, weights=published, **options)
        except RuntimeError as error:
            raise DetcheckError(f"The checkpoint {path or published.url} does not fit: {str(error)[:300]}") from None
    return model


def _fine_tuned(
    name: str, path: str, classes: int, options: Mapping[str, Any], eps: float | None
) -> tuple[nn.Module, int]:
    """In the form that the checkpoint shows: its number of classes, its normalisation and its backbone's tail."""
    checkpoint, model = checkpoints.read(Path(path)), get_model(name, **options)
    own = model.state_dict()
    saved = checkpoints.tensors_of(checkpoint, list(own))
    last = [key for key in own if "cls_score" in key or "classification_head" in key][-1]
    classes = options.get("num_classes", classes) * len(saved.get(last, own[last])) // len(own[last])
    # A builder that starts from trained weights freezes the normalisation, and gives SSDLite its full tail.
    from_trained = any(
        key not in saved or saved[key].shape != own[key].shape for key in own if key.startswith("backbone")
    )
    if from_trained or saved.get(last, own[last]).shape != own[last].shape:
        start = {"num_classes": classes, "weights_backbone": "DEFAULT" if from_trained else None}
        with mock.patch.object(WeightsEnum, "get_state_dict"), mock.patch.object(nn.Module, "load_state_dict"):
            model = get_model(name, **{**options, **start})
    checkpoints.load_into(model, checkpoint, path)
    if from_trained and name in WITHOUT_EPS and eps is None:
        raise DetcheckError(
            f"The checkpoint {path} cannot say what its frozen normalisation adds to the variance. Set "
            "`options.frozen_eps` to 0 if it was fine-tuned from torchvision's COCO weights, or else to 1e-5."
        )
    for layer in model.modules():
        if isinstance(layer, torchvision.ops.FrozenBatchNorm2d) and eps is not None:
            layer.eps = eps
    return model, classes


def _configure(model: Any, input_size: int | None, **limits: float | None) -> None:
    for name, value in limits.items():
        if value is not None:
            setattr(getattr(model, "roi_heads", model), name, value)
    if input_size is not None:
        resize = model.transform
        if resize.fixed_size not in (None, (input_size, input_size)):
            raise DetcheckError(f"This model's anchors fix its `input_size` at {resize.fixed_size[0]}.")
        resize.min_size, resize.max_size = (
            (input_size,),
            scaled_sides([resize.min_size[-1], resize.max_size], input_size)[1],
        )
