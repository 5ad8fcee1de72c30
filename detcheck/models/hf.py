"""`hf:NAME_OR_FOLDER`: an object-detection model of the transformers library."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from detcheck.data.images import Pixels
from detcheck.errors import DetcheckError
from detcheck.models.spec import Factory
from detcheck.models.staged import StagedDetector

try:
    import timm  # noqa: F401  (most backbones need it, and here its import is paid once for all processes)
    from transformers import AutoConfig, AutoImageProcessor, AutoModelForObjectDetection, PreTrainedModel
except ModuleNotFoundError as error:
    raise DetcheckError(f"hf: models need {error.name}. Install it: pip install transformers timm") from None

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
    ) -> None:
        try:
            self._processor = AutoImageProcessor.from_pretrained(name)
            model = _untrained(name) if weights == "none" else _pretrained(weights or name)
        except (OSError, ValueError) as error:
            raise DetcheckError(f"Cannot load hf:{name}: {error}") from None
        super().__init__(model, device, precision)
        self.classes = model.config.id2label
        self._resize = {} if input_size is None else {"size": _scaled(dict(self._processor.size), input_size)}
        self._score_threshold = score_threshold

    def preprocess(self, images: list[Pixels]) -> tuple[Any, Sizes]:
        inputs = self._processor(images, return_tensors="pt", input_data_format="channels_last", **self._resize)
        return inputs.to(self.device), [(image.shape[0], image.shape[1]) for image in images]

    def forward(self, batch: tuple[Any, Sizes]) -> tuple[Any, Sizes]:
        inputs, sizes = batch
        return self.infer(**inputs), sizes

    def postprocess(self, outputs: tuple[Any, Sizes]) -> list[Mapping[str, Any]]:
        raw, sizes = outputs
        raw.logits, raw.pred_boxes = raw.logits.float(), raw.pred_boxes.float()
        return list(self._processor.post_process_object_detection(raw, self._score_threshold, sizes))


def _pretrained(name: str) -> PreTrainedModel:
    model: PreTrainedModel
    model, report = AutoModelForObjectDetection.from_pretrained(name, output_loading_info=True)
    if missing := sorted(report["missing_keys"]):
        raise DetcheckError(f"The checkpoint {name} lacks {len(missing)} tensors, such as {missing[0]}.")
    return model


def _untrained(name: str) -> PreTrainedModel:
    config = AutoConfig.from_pretrained(name)
    config.use_pretrained_backbone = False
    model: PreTrainedModel = AutoModelForObjectDetection.from_config(config)  # type: ignore[no-untyped-call]
    return model


def _scaled(size: dict[str, int | None], input_size: int) -> dict[str, int]:
    """The processor's own resizing rule, scaled so that its shortest side is `input_size`."""
    sides = {key: value for key, value in size.items() if value}
    return {key: round(value * input_size / min(sides.values())) for key, value in sides.items()}
