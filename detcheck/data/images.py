"""Image decoding. Runs in workers."""

import contextlib
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from detcheck.errors import DetcheckError
from detcheck.files import refuse_lfs_pointer
from detcheck.limits import MAX_PIXELS, check_image_size

Pixels = NDArray[np.uint8]  # (H, W, 3), RGB

SUFFIXES = frozenset((
    ".avif", ".bmp", ".gif", ".j2k", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg", ".mpo", ".pbm", ".pgm", ".png", ".pnm",
    ".ppm", ".tga", ".tif", ".tiff", ".webp",
))  # fmt: skip
UNREADABLE_SUFFIXES = frozenset((".arw", ".cr2", ".dcm", ".dng", ".exr", ".heic", ".heif", ".jxl", ".nef"))
# By EXIF orientation. Pillow's own function also rewrites the other tags, and raises on odd ones.
TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
QUARTER_TURNS = (5, 6, 7, 8)


@dataclass(frozen=True)
class ImageFile:
    path: str  # text, because a pickled Path does not cross Python versions
    size: tuple[int, int] | None  # the annotated width and height
    digest: str | None = None  # for a frame of a video, which its bytes do not identify


def decode(file: ImageFile) -> Pixels:
    """Read an image upright, as OpenCV and labelling tools show it."""
    with _opened(file.path) as image:
        orientation, rgb = _orientation(image), _to_8_bit(image).convert("RGB")
        pixels = np.array(rgb.transpose(TURNS[orientation]) if orientation in TURNS else rgb)
    height, width = pixels.shape[:2]
    if file.size not in (None, (width, height)):
        assert file.size is not None
        turned = orientation in QUARTER_TURNS and file.size == (height, width)
        raise DetcheckError(
            f"The image {file.path} is {width}x{height} upright, but its annotation says "
            f"{file.size[0]}x{file.size[1]}, so its boxes may not fit."
            + turned
            * " Its EXIF tag turns it: if the boxes were drawn upright, swap the annotated width and height."
        )
    return pixels


def upright_size(path: str) -> tuple[int, int]:
    """Width and height, from the file's header."""
    with _opened(path) as image:
        return (image.height, image.width) if _orientation(image) in QUARTER_TURNS else image.size


def _orientation(image: Image.Image) -> int | None:
    # Pillow turns a TIFF itself. For a PNG, its own method would decode every pixel to look for a tag at the end.
    return None if image.format == "TIFF" else Image.Image.getexif(image).get(ExifTags.Base.Orientation)


@contextlib.contextmanager
def _opened(path: str) -> Iterator[Image.Image]:
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            image = Image.open(path)
        with image:
            check_image_size(f"The image {path}", *image.size)
            yield image
    except Image.DecompressionBombError:
        raise DetcheckError(f"The image {path} is past the limit of {MAX_PIXELS // 10**6} megapixels.") from None
    except (OSError, SyntaxError, ValueError) as error:
        refuse_lfs_pointer(Path(path))
        raise DetcheckError(f"Cannot decode the image {path}: {error}.") from None


def _to_8_bit(image: Image.Image) -> Image.Image:
    if image.mode == "F":
        raise ValueError("its pixels are floating-point numbers, whose range is unknown")
    if not image.mode.startswith("I"):
        return image
    # Pillow clips 16-bit grey to white instead of scaling it.
    return Image.fromarray((np.asarray(image).clip(0, 2**16 - 1) >> 8).astype(np.uint8))
