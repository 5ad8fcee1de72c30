"""The suite's keys, written into a config."""

from collections.abc import Mapping
from typing import Any

from mmdet.utils import get_test_pipeline_cfg

from detcheck.errors import DetcheckError
from detcheck.models.frame import scaled_sides


def pipeline_for_arrays(config: Any, input_size: int | None) -> list[Any]:
    """The config's test pipeline, without its reading of files and annotations."""
    loader, *steps = (each for each in get_test_pipeline_cfg(config) if "LoadAnnotations" not in str(each["type"]))
    sized = [(step, key) for step in steps for key in ("scale", "size") if step.get(key)]
    if input_size is not None:
        if not sized:
            raise DetcheckError("This config's test pipeline does not resize, so `input_size` has nothing to set.")
        for step, key in sized:
            step[key] = input_size if isinstance(step[key], int) else tuple(scaled_sides(step[key], input_size))
    return [{**loader, "type": "mmdet.LoadImageFromNDArray"}, *steps]


def last_limits(model: Any) -> Any:
    """The test settings of the last stage."""
    limits = model.get("test_cfg") or {}
    return limits.get("rcnn", limits)


def set_limits(model: Any, score_threshold: float | None, nms_threshold: float | None, top_k: int | None) -> bool:
    """Return whether the model itself applies a score threshold. The DETR family does not."""
    limits = last_limits(model)
    if nms_threshold is not None:
        if not limits.get("nms"):
            raise DetcheckError("This model has no NMS, so `nms_threshold` has nothing to set.")
        limits["nms"]["iou_threshold"] = nms_threshold
    given = {"score_thr": score_threshold, "conf_thr": score_threshold, "max_per_img": top_k, "topk": top_k}
    limits.update({key: value for key, value in given.items() if value is not None and key in limits})
    return "score_thr" in limits and "corner_topk" not in limits  # CornerNet never reads its own


def forget_pretraining(part: Any) -> None:
    """Building or initialising a model would otherwise download its backbone."""
    if isinstance(part, dict):
        if part.get("pretrained"):
            part["pretrained"] = None
        if isinstance(start := part.get("init_cfg"), Mapping) and start.get("type") == "Pretrained":
            part["init_cfg"] = None
    for child in part.values() if isinstance(part, dict) else part if isinstance(part, list | tuple) else ():
        forget_pretraining(child)
