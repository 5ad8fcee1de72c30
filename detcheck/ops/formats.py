"""Box formats. Every other operation takes xyxy."""

from typing import Literal

import torch
from torch import Tensor
from torchvision.ops import box_convert

Format = Literal["xyxy", "xywh", "cxcywh"]


def to_xyxy(boxes: Tensor, source: Format, image_size: tuple[int, int] | None = None) -> Tensor:
    """With an `image_size`, as width and height, `boxes` are fractions of the image and the result is in pixels."""
    xyxy: Tensor = box_convert(widened(boxes), source, "xyxy")  # (..., 4)
    return xyxy if image_size is None else xyxy * xyxy.new_tensor([*image_size, *image_size])


def from_xyxy(boxes: Tensor, target: Format, image_size: tuple[int, int] | None = None) -> Tensor:
    """With an `image_size`, the result is in fractions of the image."""
    converted: Tensor = box_convert(widened(boxes), "xyxy", target)  # (..., 4)
    return converted if image_size is None else converted / converted.new_tensor([*image_size, *image_size])


def widened(values: Tensor) -> Tensor:
    """At least float32: in float16 the area of a box 256 pixels square is already infinite."""
    return values if values.dtype == torch.float64 else values.float()
