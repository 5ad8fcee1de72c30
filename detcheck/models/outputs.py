"""The boundary between a model's output and detcheck: copied to the host, then checked once."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from detcheck.errors import DetcheckError
from detcheck.limits import MAX_BOXES_AN_IMAGE
from detcheck.text import counted

FIELDS = ("boxes", "scores", "labels")
CONTRACT = "A detector returns one dict for each image, with `boxes` (N, 4), `scores` (N) and `labels` (N)."


class Output(NamedTuple):
    boxes: NDArray[Any]  # (N, 4) xyxy pixels
    scores: NDArray[Any]  # (N,)
    labels: NDArray[Any]  # (N,)
    # As the model gave them, if it did. Only scoring fetches these.
    masks: Any
    candidates: Any


def to_host(results: Any) -> list[Output]:
    """Part of the timed call, so it does nothing but fetch."""
    try:
        return [Output._make([*(array(each[field]) for field in FIELDS), *_extras(each)]) for each in results]
    except (KeyError, IndexError, TypeError, ValueError) as error:
        problem = f"has no {error}" if isinstance(error, KeyError) else f"cannot be read ({error})"
        raise DetcheckError(f"The model's output, a {type(results).__name__}, {problem}. {CONTRACT}") from None


def check(
    outputs: Sequence[Output], images: Sequence[str], classes: Mapping[int, str] | None, untrained: bool = False
) -> None:
    if len(outputs) != len(images):
        raise DetcheckError(
            f"The model returned {counted(len(outputs), 'result')} for a batch of "
            f"{counted(len(images), 'image')}, starting with {images[0]}. {CONTRACT}"
        )
    for output, image in zip(outputs, images, strict=True):
        if problem := _problem(output, classes, untrained):
            raise DetcheckError(f"The model returned {problem} for the image {image}.")


def array(values: Any) -> Any:
    if not hasattr(values, "detach"):
        return np.asarray(values)
    try:
        return values.numpy(force=True)
    except TypeError:  # NumPy has no bfloat16
        return values.float().numpy(force=True)


def _extras(result: Any) -> tuple[Any, Any]:
    return (result.get("masks"), result.get("candidates")) if isinstance(result, Mapping) else (None, None)


def _problem(output: Output, classes: Mapping[int, str] | None, untrained: bool) -> str | None:
    boxes, scores, labels = output[: len(FIELDS)]
    if not (boxes.size or scores.size or labels.size):
        return None
    if boxes.shape != (scores.size, 4) or not scores.shape == labels.shape == (scores.size,):
        return f"boxes {boxes.shape}, scores {scores.shape} and labels {labels.shape}, not (N, 4), (N,) and (N,),"
    if scores.size > MAX_BOXES_AN_IMAGE:
        return f"{scores.size:,} detections, past the limit of {MAX_BOXES_AN_IMAGE:,},"
    for field, values in zip(FIELDS, output, strict=False):
        if values.dtype.kind not in "iuf":
            return f"{field} that are not numbers, such as {values.flat[0]!r},"
        # Random weights can overflow the exponential that gives a box its size.
        if np.isnan(values).any() if untrained and field == "boxes" else not np.isfinite(values).all():
            return f"non-finite {field} (NaN or infinity)"
    if classes is not None and (unknown := set(labels.tolist()) - classes.keys()):
        hint = " (labels shifted by one, or COCO's 91 ids against its 80 classes?)"
        return f"the label {min(unknown)}, which is not among its {counted(len(classes), 'class')}{hint},"
    return None
