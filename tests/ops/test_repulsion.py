import itertools
import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from streets import overlap

from detcheck.ops import rep_box, rep_gt, smooth_ln, to_xyxy

BOX = st.tuples(*[st.integers(0, 12)] * 4)  # xywh; empty ones too
SIGMA = st.sampled_from([0, 0.3, 0.5, 0.9])
examples = settings(max_examples=60, deadline=None, derandomize=True)


@st.composite
def scenes(draw):
    objects = draw(st.lists(BOX, min_size=1, max_size=4))
    return objects, draw(st.lists(st.tuples(BOX, st.integers(0, len(objects) - 1)), max_size=6))


def tensors(objects, pairs):
    boxes, truth = (
        to_xyxy(torch.tensor(each, dtype=torch.float64).reshape(-1, 4), "xywh")
        for each in ([box for box, _ in pairs], objects)
    )
    return boxes.requires_grad_(), torch.tensor([target for _, target in pairs], dtype=torch.long), truth


def plain_smooth_ln(value, sigma):
    return -math.log(1 - value) if value <= sigma else (value - sigma) / (1 - sigma) - math.log(1 - sigma)


@examples
@given(scenes(), SIGMA)
def test_both_terms_equal_their_definitions(scene, sigma):
    objects, pairs = scene
    boxes, targets, truth = tensors(*scene)
    covered = []
    for box, target in pairs:
        others = objects[:target] + objects[target + 1 :]
        nearest = max(others, key=lambda each: overlap(box, each), default=None)
        covered.append(plain_smooth_ln(overlap(nearest, box, of_box=True), sigma) if nearest else 0)
    assert rep_gt(boxes, targets, truth, sigma).item() == pytest.approx(sum(covered) / max(len(pairs), 1))
    rivals = [
        overlap(a, b) for (a, mine), (b, theirs) in itertools.combinations(pairs, 2) if mine != theirs and overlap(a, b)
    ]
    assert rep_box(boxes, targets, sigma).item() == pytest.approx(
        sum(plain_smooth_ln(each, sigma) for each in rivals) / max(len(rivals), 1)
    )


@examples
@given(scenes(), st.sampled_from([0, 0.5, 1]))
def test_values_and_gradients_are_finite_and_do_not_depend_on_place_or_scale(scene, sigma):
    boxes, targets, truth = tensors(*scene)
    total = rep_gt(boxes, targets, truth, sigma) + rep_box(boxes, targets, sigma)
    total.backward()
    assert 0 <= total.item() < math.inf
    assert boxes.grad.isfinite().all()
    moved = rep_gt(4 * boxes - 7, targets, 4 * truth - 7, sigma) + rep_box(4 * boxes - 7, targets, sigma)
    assert moved.item() == pytest.approx(total.item())


def test_the_gradients_are_right_and_push_a_box_off_its_neighbour():
    boxes, targets, truth = tensors(
        [(0, 0, 10, 20), (8, 1, 10, 20)], [((3.3, 0.4, 10, 19), 0), ((6.1, 1.7, 11, 21), 1)]
    )
    for term in (lambda each: rep_gt(each, targets, truth), lambda each: rep_box(each, targets)):
        assert torch.autograd.gradcheck(term, boxes)
        (slope,) = torch.autograd.grad(term(boxes), boxes)
        assert slope[0, [0, 2]].sum() > 0 > slope[1, [0, 2]].sum()


def test_the_neighbour_is_the_proposals_where_one_is_given():
    boxes, targets, truth = tensors([(10, 0, 10, 10), (0, 0, 10, 10), (20, 0, 10, 10)], [((8, 0, 16, 10), 0)])
    assert rep_gt(boxes, targets, truth, 0).item() == pytest.approx(0.4)
    assert rep_gt(boxes, targets, truth, 0, proposals=boxes - torch.tensor([4, 0, 4, 0])).item() == pytest.approx(0.2)


def test_bad_arguments_are_refused():
    boxes = torch.tensor([[0.0, 0, 1, 1]])
    with pytest.raises(ValueError, match="needs one target"):
        rep_gt(boxes, torch.tensor([1]), boxes)
    with pytest.raises(ValueError, match="one proposal"):
        rep_gt(boxes, torch.tensor([0]), boxes, proposals=boxes.repeat(2, 1))
    with pytest.raises(ValueError, match="sigma"):
        smooth_ln(boxes, 2)
