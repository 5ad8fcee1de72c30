"""The boxes that go into a framework's last NMS, recorded without changing what it returns."""

import contextlib
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from unittest import mock

from torch import Tensor

from detcheck.models.frame import Result

Call = tuple[Tensor, Tensor, Tensor]  # boxes, scores and labels


@contextlib.contextmanager
def recorded_calls(batched_nms: Callable[..., Any], packages: tuple[str, ...]) -> Iterator[list[Call]]:
    """Wherever these packages have imported it."""
    calls: list[Call] = []

    def record(boxes: Tensor, scores: Tensor, labels: Tensor, *args: Any, **kwargs: Any) -> Any:
        if len(boxes):
            calls.append((boxes.clone(), scores.clone(), labels))
        return batched_nms(boxes, scores, labels, *args, **kwargs)

    with contextlib.ExitStack() as patches:
        for name, module in list(sys.modules.items()):
            if name.startswith(packages) and vars(module).get("batched_nms") is batched_nms:
                patches.enter_context(mock.patch.object(module, "batched_nms", record))
        yield calls


def with_candidates(
    results: Sequence[Result], calls: list[Call], scales: Sequence[Sequence[float]], top_k: int | None
) -> list[Result]:
    """The last calls are those of the images that have detections. `scales` take x and y to the original image."""
    joined: list[Result] = []
    for result, scale in zip(reversed(results), reversed(scales), strict=True):
        if not len(result["scores"]):
            joined.append({**result, "candidates": {**result, "top_k": top_k}})
        elif calls and calls[-1][1].max() == result["scores"].max():
            boxes, scores, labels = calls.pop()
            found = {"boxes": boxes * boxes.new_tensor([*scale, *scale]), "scores": scores, "labels": labels}
            joined.append({**result, "candidates": found | {"top_k": top_k}})
        else:  # this model rescores, or suppresses in a way of its own
            return list(results)
    return joined[::-1]
