"""The largest input that is accepted, and defaults that the gate and the commands share. Workers import this too."""

import re

from detcheck.errors import DetcheckError

MAX_FILE_BYTES = 2 * 2**30
MAX_PIXELS = 150_000_000
MAX_BOXES_AN_IMAGE = 100_000
MAX_CLASSES = 1_000_000
MAX_DETECTIONS = 25_000_000  # in one pass of a model
MAX_RESAMPLES = 100_000

DEFAULT_SLOWDOWN = 0.05
DEFAULT_MAP_DROP = 0.3  # AP points
DEFAULT_CLASS_DROP = 0.5  # of one class's AP
DEFAULT_MISS_RATE_RISE = 1.0  # points
DEFAULT_BOX_SHARE = 0.03  # of the reference's boxes, that may be lost or added where there are no labels
DEFAULT_FRAMES = 500  # of a video
DEFAULT_RESAMPLES = 1000


def device_problem(request: str) -> str | None:
    if re.fullmatch(r"cpu|cuda(:[0-9]+)?", request):
        return None
    why = " Apple's mps is not supported: detcheck could not synchronise or watch it. On a Mac, use cpu."
    return f"{request!r} is not cpu, cuda or cuda:N." + why * request.startswith("mps")


def check_image_size(subject: str, width: float, height: float) -> None:
    if not (width >= 1 and height >= 1):
        raise DetcheckError(f"{subject} has the impossible size {width:g}x{height:g}.")
    if width * height > MAX_PIXELS:
        raise DetcheckError(f"{subject} is {width:g}x{height:g}, past the limit of {MAX_PIXELS // 10**6} megapixels.")
