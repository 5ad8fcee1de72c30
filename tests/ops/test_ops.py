import itertools
import math
import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from detcheck import ops
from detcheck.contracts import oracles, strategies
from detcheck.contracts.precision import Precision

seeded = settings(max_examples=60, database=None, derandomize=True, deadline=None)
FAMILY = (ops.iou, ops.giou, ops.diou, ops.ciou, ops.ioa)


def test_the_iou_family_on_a_worked_example():
    first, second = torch.tensor([[0.0, 0, 4, 2]]), torch.tensor([[2.0, 1, 5, 4]])
    iou, aspect = 2 / 15, 4 / math.pi**2 * (math.atan(2) - math.atan(1)) ** 2
    diou = iou - (1.5**2 + 1.5**2) / (5**2 + 4**2)
    expected = [iou, iou - 5 / 20, diou, diou - aspect**2 / (1 - iou + aspect), 2 / 8]
    assert [each(first, second).item() for each in FAMILY] == pytest.approx(expected, abs=1e-6)


@seeded
@given(strategies.boxes(Precision("float16")))
def test_the_family_is_finite_ordered_and_the_same_in_half_precision(drawn):
    boxes = torch.tensor(drawn, dtype=torch.float32)
    iou, giou, diou, ciou, ioa = results = [each(boxes, boxes) for each in FAMILY]
    assert all(each.isfinite().all() for each in results)
    for lower, upper in ((giou, iou), (ciou, diou), (diou, iou), (iou, ioa), (-torch.ones(1), giou), (ioa, 1)):
        assert (lower <= upper + 1e-5).all()
    assert all(torch.equal(each(boxes.half(), boxes.half()), full) for each, full in zip(FAMILY, results, strict=True))


@pytest.mark.parametrize(("box", "cause"), [([0, 0, math.nan, 1], "Box 1, "), ([2, 0, 1, 1], "x1 <= x2")])
def test_a_faulty_box_is_named(box, cause):
    boxes = torch.tensor([[0.0, 0, 1, 1], box])
    for call in (lambda: ops.iou(boxes[:1], boxes), lambda: ops.nms(boxes, torch.ones(2), 0.5)):
        with pytest.raises(ValueError, match=cause):
            call()


@pytest.mark.parametrize(("name", "fractions"), [("xywh", [0.1, 0.4, 0.2, 0.4]), ("cxcywh", [0.2, 0.6, 0.2, 0.4])])
def test_formats_convert_both_ways_in_pixels_or_fractions(name, fractions):
    xyxy = torch.tensor([[10, 20, 30, 40]])
    assert ops.from_xyxy(xyxy, name, (100, 50))[0].tolist() == pytest.approx(fractions)
    assert ops.to_xyxy(torch.tensor([fractions]), name, (100, 50))[0].tolist() == pytest.approx([10, 20, 30, 40])
    assert ops.to_xyxy(ops.from_xyxy(xyxy, name), name).tolist() == xyxy.tolist()


@seeded
@given(strategies.grid_boxes(max_size=20), st.data())
def test_of_tied_scores_the_earlier_box_wins(boxes, data):
    scores, labels = (np.array([data.draw(st.integers(0, 1)) for _ in boxes], np.int64) for _ in range(2))
    overlaps = oracles.iou(boxes, boxes) * (labels[:, None] == labels)
    kept = ops.nms(torch.tensor(boxes), torch.tensor(scores).half(), 0.5, torch.tensor(labels))
    assert kept.tolist() == oracles.greedy_nms(overlaps, scores, 0.5)


def test_filters_apply_before_suppression_and_top_k_after():
    boxes, scores = (
        torch.tensor([[0.0, 0, 1, 1]]) + torch.tensor([[0], [0], [5], [9]]),
        torch.tensor([0.9, 0.8, 0.5, 0.1]),
    )
    assert ops.nms(boxes, scores, 0.5, min_score=0.5).tolist() == [0, 2]
    assert ops.nms(boxes, scores, 0.5, max_candidates=2).tolist() == [0]
    assert ops.nms(boxes, scores, 0.5, top_k=2).tolist() == [0, 2]
    assert ops.nms(torch.tensor([[0.0, 0, 10, 10], [0, 0, 3, 10]]), scores[:2], 0.3).tolist() == [0, 1]
    with pytest.raises(ValueError, match="None means no limit"):
        ops.nms(boxes, scores, 0.5, top_k=-1)
    with pytest.raises(ValueError, match="Score 0 is NaN"):
        ops.nms(boxes, scores * math.nan, 0.5)


def test_soft_nms_lowers_scores_and_ranks_again():
    boxes, scores = torch.tensor([[0.0, 0, 10, 10], [0, 0, 10, 8], [50, 0, 60, 10]]), torch.tensor([0.9, 0.8, 0.5])
    for options, order, lowered in (
        ({}, [0, 2, 1], [0.9, 0.5, 0.8 * 0.2]),
        ({"method": "gaussian"}, [0, 2, 1], [0.9, 0.5, 0.8 * math.exp(-0.64 / 0.5)]),
        ({"iou_threshold": 0.9}, [0, 1, 2], [0.9, 0.8, 0.5]),
        ({"labels": torch.tensor([0, 1, 0])}, [0, 1, 2], [0.9, 0.8, 0.5]),
        ({"min_score": 0.2}, [0, 2], [0.9, 0.5]),
        ({"top_k": 1}, [0], [0.9]),
        ({"min_score": 1}, [], []),
    ):
        indices, values = ops.soft_nms(boxes, scores, **options)
        assert (indices.tolist(), values.tolist()) == (order, pytest.approx(lowered)), options
    assert scores[1] == 0.8


@seeded
@given(st.integers(1, 4), st.integers(1, 4), st.data())
def test_assignment_makes_the_most_allowed_pairs_and_then_the_cheapest(rows, columns, data):
    entry = st.sampled_from([math.inf, 1, math.inf, -3, 1e-3, 1e9])
    cost = np.array([[data.draw(entry) for _ in range(columns)] for _ in range(rows)])
    choices = itertools.permutations([*range(columns), *[None] * rows], rows)
    ways = ([cost[row, column] for row, column in enumerate(choice) if column is not None] for choice in choices)
    missing, total = min((-len(way), sum(way)) for way in ways if math.inf not in way)
    chosen = cost[ops.assign(cost)]
    assert (len(chosen), chosen.sum()) == (-missing, pytest.approx(total, abs=1e-6))


@pytest.mark.parametrize(("value", "name"), [(math.nan, "NaN"), (-math.inf, "-inf")])
def test_assignment_names_a_faulty_entry(value, name):
    with pytest.raises(ValueError, match=f"row 1, column 0 is {name}"):
        ops.assign(torch.tensor([[0, 1], [value, 2]], dtype=torch.bfloat16, requires_grad=True))


def test_assignment_imports_no_torch():
    code = "import sys; from detcheck.ops import assign; assign([[1]]); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(("focal", "class_term"), [(False, -0.25), (True, (0.25 - 0.75) * 0.25 * math.log(2))])
def test_the_matching_cost_on_a_worked_example(focal, class_term):
    predicted, true = torch.tensor([[0.5, 0.5, 0.2, 0.2]]), torch.tensor([[0.6, 0.5, 0.2, 0.2]])
    cost = ops.matching_cost(torch.tensor([[math.log(3), 0]]), predicted, torch.tensor([1]), true, focal=focal)
    assert cost.item() == pytest.approx(class_term + 5 * 0.1 - 2 / 3, abs=1e-6)
    saturated = ops.matching_cost(
        torch.tensor([[-6e4, 6e4]]).half(), predicted, torch.arange(2), true.repeat(2, 1), focal=focal
    )
    assert saturated.isfinite().all()
    assert ops.assign(saturated)[1].tolist() == [1]
