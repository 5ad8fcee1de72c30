"""From images to a graph's inputs, as the suite declares it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from detcheck.data.images import Pixels
from detcheck.errors import DetcheckError

CHOICES = {
    "resize": ("letterbox", "pad", "stretch", "shortest"),
    "resizer": ("pillow", "opencv"),
    "channels": ("rgb", "bgr"),
}
TYPES = {"float": "float32", "double": "float64"}
MASK, SIZES = "pixel_mask", "orig_target_sizes"  # as transformers' and RT-DETR's exports name them
LONGEST = 1333 / 800  # of the shortest side

Array = NDArray[Any]


class Placement(NamedTuple):
    """Where an image lies in the input. Each is a width and a height."""

    original: tuple[int, int]
    resized: tuple[int, int]
    corner: tuple[int, int]
    extent: tuple[int, int]  # what a normalised coordinate of 1 stands for


@dataclass(frozen=True)
class Preprocessing:
    resize: str | None = None  # it has no default, and is refused below
    resizer: str = "pillow"
    channels: str = "rgb"
    pad_value: int = 114
    scale: float = 1 / 255
    mean: Sequence[float] = (0, 0, 0)
    std: Sequence[float] = (1, 1, 1)

    def __post_init__(self) -> None:
        for name, allowed in CHOICES.items():
            if getattr(self, name) not in allowed:
                raise DetcheckError(f"`options.{name}` is {getattr(self, name)!r}, not one of: {', '.join(allowed)}.")
        if self.pad_value not in range(256) or not isinstance(self.scale, int | float):
            raise DetcheckError("`options.pad_value` is a pixel value from 0 to 255, and `options.scale` a number.")
        if not (_three_numbers(self.mean) and _three_numbers(self.std) and all(self.std)):
            raise DetcheckError("`options.mean` and `options.std` need three numbers each, and no `std` of 0.")


class Inputs:
    def __init__(self, declared: Sequence[Any], how: Preprocessing, input_size: int | None) -> None:
        self._how, self._types = how, {each.name: _dtype(each.type) for each in declared}
        images = [each for each in declared if each.name not in (MASK, SIZES)]
        if len(images) != 1 or len(images[0].shape) not in (3, 4):
            found = ", ".join(f"{each.name} {each.shape}" for each in declared)
            raise DetcheckError(f"The graph takes {found}, not one batch of images and perhaps {MASK} or {SIZES}.")
        self._name, shape = images[0].name, [each if isinstance(each, int) else None for each in images[0].shape]
        self.batched = len(shape) == 4
        self.batch_size = shape[0] if self.batched else 1
        self._planar = shape[-3] == 3 or shape[-1] != 3
        height, width = shape[-2:] if self._planar else shape[-3:-1]
        self._size = _input_size(width, height, input_size, how.resize)
        # One look-up does the scaling, the normalising and the change of type.
        levels, dtype = np.arange(256.0), self._types[self._name]
        normalised = (levels * how.scale - np.reshape(how.mean, (3, 1))) / np.reshape(how.std, (3, 1))
        self._levels = (np.tile(levels, (3, 1)) if dtype == np.uint8 else normalised).astype(dtype)

    def __call__(self, images: list[Pixels]) -> tuple[dict[str, Array], list[Placement]]:
        if self.batch_size not in (None, len(images)):
            raise DetcheckError(f"The graph takes only batches of {self.batch_size}, not of {len(images)}.")
        how, sizes = self._how, [self._resized_size(image) for image in images]
        width, height = map(max, zip(*sizes, strict=True)) if how.resize == "shortest" else self._size
        batch = np.empty((len(images), 3, height, width), self._levels.dtype)
        feeds, places = {}, []
        for planes, image, size in zip(batch, images, sizes, strict=True):
            left, top = ((width - size[0]) // 2, (height - size[1]) // 2) if how.resize == "letterbox" else (0, 0)
            self._draw(planes, self._resized(image, size), left, top)
            extent = size if MASK in self._types else (width, height)
            places.append(Placement((image.shape[1], image.shape[0]), size, (left, top), extent))
        if MASK in self._types:
            feeds[MASK] = np.zeros((len(images), height, width), self._types[MASK])
            for mask, (_, (across, down), (left, top), _) in zip(feeds[MASK], places, strict=True):
                mask[top : top + down, left : left + across] = 1
        if SIZES in self._types:
            feeds[SIZES] = np.array([(width, height)] * len(images), self._types[SIZES])
        pixels = batch if self._planar else batch.transpose(0, 2, 3, 1)
        return feeds | {self._name: pixels if self.batched else pixels[0]}, places

    def _draw(self, planes: Array, image: Pixels, left: int, top: int) -> None:
        how, (down, across) = self._how, image.shape[:2]
        for channel, (plane, levels) in enumerate(zip(planes, self._levels, strict=True)):
            padding = 0 if how.resize == "shortest" else levels[int(how.pad_value)]
            plane[:top] = plane[top + down :] = plane[:, :left] = plane[:, left + across :] = padding
            source = image[..., channel if how.channels == "rgb" else 2 - channel]
            levels.take(source, out=plane[top : top + down, left : left + across], mode="wrap")

    def _resized_size(self, image: Pixels) -> tuple[int, int]:
        (height, width), (across, down) = image.shape[:2], self._size
        if self._how.resize == "stretch":
            return self._size
        if self._how.resize == "shortest":
            ratio = min(across / min(width, height), across * LONGEST / max(width, height))
        else:
            ratio = min(across / width, down / height)
        return max(1, round(width * ratio)), max(1, round(height * ratio))

    def _resized(self, image: Pixels, size: tuple[int, int]) -> Array:
        if size == image.shape[1::-1]:
            return image
        if self._how.resizer == "pillow":
            return np.asarray(Image.fromarray(image).resize(size, Image.Resampling.BILINEAR))
        import cv2

        return np.asarray(cv2.resize(image, size, interpolation=cv2.INTER_LINEAR))


def _three_numbers(values: object) -> bool:
    return isinstance(values, Sequence) and [isinstance(each, int | float) for each in values] == [True] * 3


def _dtype(declared: str) -> np.dtype[Any]:
    name = declared.removeprefix("tensor(").removesuffix(")")
    return np.dtype(TYPES.get(name, name))


def _input_size(width: int | None, height: int | None, asked: int | None, resize: str | None) -> tuple[int, int]:
    if width is None or height is None:
        if asked is None:
            raise DetcheckError("The graph takes images of any size, so set `input_size`.")
        return asked, asked
    if asked not in (None, min(width, height)) or resize == "shortest":
        raise DetcheckError(f'The graph takes only {width}x{height}, so drop `input_size` or `resize = "shortest"`.')
    return width, height
