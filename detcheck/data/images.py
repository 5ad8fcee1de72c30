"""Image decoding. Runs in workers."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from detcheck.errors import DetcheckError

Pixels = NDArray[np.uint8]  # (H, W, 3), RGB


@dataclass(frozen=True)
class ImageFile:
    path: str  # text, because a pickled Path does not cross Python versions
    size: tuple[int, int] | None  # the annotated width and height


def decode(file: ImageFile) -> Pixels:
    """Read an image upright, as OpenCV and labelling tools show it."""
    try:
        with Image.open(file.path) as image:
            ImageOps.exif_transpose(image, in_place=True)
            pixels = np.array(_to_8_bit(image).convert("RGB"))
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise DetcheckError(f"Cannot decode the image {file.path}: {error}.") from None
    height, width = pixels.shape[:2]
    if file.size not in (None, (width, height)):
        assert file.size is not None
        raise DetcheckError(
            f"The image {file.path} is {width}x{height} upright, but its annotation says "
            f"{file.size[0]}x{file.size[1]}, so its boxes would not fit."
        )
    return pixels


def _to_8_bit(image: Image.Image) -> Image.Image:
    # Pillow clips 16-bit grey to white instead of scaling it.
    return Image.fromarray((np.asarray(image) >> 8).astype(np.uint8)) if "I;16" in image.mode else image
