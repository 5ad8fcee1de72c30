"""`hf:NAME_OR_FOLDER`: an object-detection model of the transformers library."""

import inspect
from functools import partial
from pathlib import Path
from typing import Any

import torch

from detcheck.data.images import Pixels
from detcheck.errors import DetcheckError
from detcheck.models import checkpoints
from detcheck.models.frame import Result, StagedDetector, limited, scaled_sides
from detcheck.models.spec import Factory

try:
    import timm  # noqa: F401  (most backbones need it, and here its import is paid once for all processes)
    from transformers import AutoConfig, AutoImageProcessor, AutoModelForObjectDetection, PreTrainedModel
except ModuleNotFoundError:
    raise DetcheckError("hf: models need the `hf` extra: pip install transformers timm") from None

REPORTING: dict[str, Any] = {"output_loading_info": True, "ignore_mismatched_sizes": True}  # so that they can be named

Sizes = list[tuple[int, int]]  # height and width of each original image


def factory(target: str) -> Factory:
    return partial(HuggingFaceDetector, target)


class HuggingFaceDetector(StagedDetector):
    def __init__(
        self,
        name: str,
        device: str,
        weights: str | None = None,
        precision: str = "fp32",
        input_size: int | None = None,
        score_threshold: float = 0.0,
        top_k: int | None = None,
    ) -> None:
        try:
            self._processor = AutoImageProcessor.from_pretrained(name)
            model = _untrained(name) if weights == "none" else _trained(name, weights or name)
        except (OSError, ValueError, RuntimeError) as error:
            raise DetcheckError(f"Cannot load hf:{name}: {error}") from None
        super().__init__(model, device, precision)
        self.classes = model.config.id2label
        self._resize = {}
        if input_size is not None:
            sides = {key: value for key, value in dict(self._processor.size).items() if value}
            self._resize = {"size": dict(zip(sides, scaled_sides(list(sides.values()), input_size), strict=True))}
        self._select = partial(self._processor.post_process_object_detection, threshold=score_threshold)
        if top_k is not None and "top_k" in inspect.signature(self._select).parameters:
            self._select = partial(self._select, top_k=top_k)
        self._top_k = top_k

    def preprocess(self, images: list[Pixels]) -> tuple[Any, Sizes]:
        inputs = self._processor(images, return_tensors="pt", input_data_format="channels_last", **self._resize)
        return inputs.to(self.device), [(image.shape[0], image.shape[1]) for image in images]

    def forward(self, batch: tuple[Any, Sizes]) -> tuple[Any, Sizes]:
        inputs, sizes = batch
        return self.infer(**inputs), sizes

    def postprocess(self, outputs: tuple[Any, Sizes]) -> list[Result]:
        raw, sizes = outputs
        raw.logits, raw.pred_boxes = raw.logits.float(), raw.pred_boxes.float()
        return [limited(each, None, self._top_k) for each in self._select(raw, target_sizes=sizes)]


def _trained(name: str, weights: str) -> PreTrainedModel:
    model: PreTrainedModel
    if Path(weights).is_file():
        with torch.device("meta"):
            outline = _untrained(name)
        state = checkpoints.tensors_of(checkpoints.read(Path(weights)), list(outline.state_dict()))
        kind: Any = type(outline)
        model, report = kind.from_pretrained(None, config=outline.config, state_dict=state, **REPORTING)
    else:
        model, report = AutoModelForObjectDetection.from_pretrained(weights, **REPORTING)
    if misshapen := sorted(map(str, report["mismatched_keys"])):
        raise DetcheckError(f"The checkpoint {weights} does not fit the model: size mismatch for {misshapen[0]}.")
    # What a publisher left beside a model's own tensors is no sign of a wrong file.
    checkpoints.require_fit(
        weights, report["missing_keys"], report["unexpected_keys"] if Path(weights).exists() else ()
    )
    return model


def _untrained(name: str) -> PreTrainedModel:
    config = AutoConfig.from_pretrained(name)
    config.use_pretrained_backbone = False
    model: PreTrainedModel = AutoModelForObjectDetection.from_config(config)  # type: ignore[no-untyped-call]
    return model
