import re
from functools import partial
from pathlib import Path

import hypothesis
import numpy as np
import planted
import pytest
import torch
import torchvision.ops
from scipy.optimize import linear_sum_assignment

from detcheck import ops
from detcheck.contracts import (
    check_assignment,
    check_batched_nms,
    check_coco_metric,
    check_iou,
    check_nms,
    oracles,
    strategies,
)
from detcheck.contracts.precision import Precision
from detcheck.metrics.from_json import coco_metric


def labelled_nms(boxes, scores, labels, threshold):
    return ops.nms(boxes, scores, threshold, labels)


RIGHT = {
    "torchvision box_iou": partial(check_iou, torchvision.ops.box_iou),
    "torchvision nms": partial(check_nms, torchvision.ops.nms),
    "torchvision batched_nms": partial(check_batched_nms, torchvision.ops.batched_nms),
    "scipy": partial(check_assignment, linear_sum_assignment),
    "detcheck iou": partial(check_iou, ops.iou),
    "detcheck iou in bfloat16": partial(check_iou, ops.iou, "cpu", torch.bfloat16),
    "detcheck nms": partial(check_nms, ops.nms),
    "detcheck nms in float16": partial(check_nms, ops.nms, dtype=torch.float16),
    "detcheck nms with labels in float16": partial(check_batched_nms, labelled_nms, dtype="float16"),
    "detcheck assign on tensors": partial(check_assignment, ops.assign, "cpu", np.float32),
    "detcheck boxes": partial(check_coco_metric, coco_metric),
    "detcheck masks": partial(check_coco_metric, partial(coco_metric, masks=True), "segm"),
    # The planted bugs mean nothing unless these pass without them.
    "plain iou with a guard": partial(check_iou, planted.iou),
    "plain nms with other ties and >=": partial(check_nms, partial(planted.nms, inclusive=True)),
    "plain batched nms": partial(check_batched_nms, planted.batched_nms),
    "plain assignment": partial(check_assignment, planted.assignment),
    "plain coco": partial(check_coco_metric, planted.coco),
}
WRONG = {
    f"{function.__name__}: {bug}": partial(check, partial(function, bug=bug))
    for check, function, bugs in (
        (check_iou, planted.iou, planted.IOU_BUGS),
        (check_nms, planted.nms, planted.NMS_BUGS),
        (check_batched_nms, planted.batched_nms, planted.BATCHED_NMS_BUGS),
        (check_assignment, planted.assignment, planted.ASSIGNMENT_BUGS),
        (check_coco_metric, planted.coco, planted.COCO_BUGS),
    )
    for bug in bugs
}


@pytest.mark.parametrize("name", RIGHT)
def test_a_right_implementation_passes(name):
    RIGHT[name]()


@pytest.mark.slow
@pytest.mark.parametrize("name", RIGHT)
def test_a_right_implementation_passes_under_20_seeds(name):
    for seed in range(1, 21):
        RIGHT[name](seed=seed, profile="default")


@pytest.mark.parametrize("name", WRONG)
def test_a_planted_bug_is_caught_with_a_counterexample_that_can_be_read(name):
    with pytest.raises(AssertionError, match=r"^Broken: ") as caught:
        WRONG[name]()
    assert len(str(caught.value).splitlines()) <= 10, caught.value
    assert len(str(caught.value)) <= 750, caught.value


def test_areas_that_overflow_show_only_in_float16():
    def in_its_own_dtype(first, second):
        return planted.iou(first, second, "half precision" if first.dtype == torch.float16 else None)

    check_iou(in_its_own_dtype)
    with pytest.raises(AssertionError, match="is nan"):
        check_iou(in_its_own_dtype, dtype=torch.float16)


def test_scoring_boxes_in_place_of_masks_is_caught():
    with pytest.raises(AssertionError, match="each mask"):
        check_coco_metric(coco_metric, "segm")


def test_a_kernel_that_fails_only_sometimes_is_reported_with_its_case():
    calls = iter(range(10**6))
    with pytest.raises(AssertionError, match=r"(?s)Broken.*boxes1 = "):
        check_iou(lambda first, second: ops.iou(first, second) + (next(calls) == 60))


def test_an_exception_is_a_failure_and_keeps_its_traceback():
    with pytest.raises(AssertionError, match="it raised ZeroDivisionError") as caught:
        check_assignment(lambda cost: 1 / 0)
    assert isinstance(caught.value.__cause__, ZeroDivisionError)


def test_a_seed_fixes_the_cases_and_the_long_profile_tries_many_more(monkeypatch):
    class Enough(BaseException):
        pass

    def cases(**options):
        seen = []

        def record(cost):
            seen.append(cost.tobytes())
            if len(seen) == 700:
                raise Enough
            return linear_sum_assignment(cost)

        check_assignment(record, **options)
        return seen

    monkeypatch.delenv("DETCHECK_CONTRACTS", raising=False)
    assert cases() == cases(seed=0) != cases(seed=1)
    monkeypatch.setenv("DETCHECK_CONTRACTS", "long")
    with pytest.raises(Enough):
        cases()


def test_the_hard_cases_come_often():
    met = []

    @hypothesis.settings(max_examples=150, database=None, derandomize=True, deadline=None)
    @hypothesis.given(strategies.boxes(Precision("float32"), 2, 8))
    def note(boxes):
        first, second = boxes[:-1], boxes[1:]
        overlap, area = oracles.iou(first, second).diagonal(), (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
        nested = (first[:, :2] <= second[:, :2]).all(axis=1) & (second[:, 2:] <= first[:, 2:]).all(axis=1)
        kinds = (
            area == 0,
            area > 65504,
            overlap == 1,
            overlap == 0.5,
            nested & (overlap < 1),
            first[:, 2] == second[:, 0],
        )
        met.append([kind.any() for kind in kinds])

    note()
    assert (np.mean(met, axis=0) > 0.08).all(), np.mean(met, axis=0)


def test_the_example_in_the_docs_runs(pytester):
    example = re.search(r"```python\n(.*?)```", (Path(__file__).parents[2] / "docs/contracts.md").read_text(), re.S)[1]
    assert len(list(filter(None, example.splitlines()))) <= 5
    pytester.makepyfile(my_kernels="from torchvision.ops import nms as fast_nms", test_mine=example)
    pytester.syspathinsert()
    pytester.runpytest().assert_outcomes(passed=1)
