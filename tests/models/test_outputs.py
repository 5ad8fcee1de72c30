import numpy as np
import pytest
import torch

from detcheck.errors import DetcheckError
from detcheck.models.outputs import check, to_host

GOOD = {"boxes": [[0, 0, 4, 4]], "scores": [0.5], "labels": [0]}


def test_tensors_of_any_precision_reach_the_host():
    boxes = torch.tensor([[0, 0, 4, 4]], dtype=torch.bfloat16, requires_grad=True)
    (output,) = to_host([GOOD | {"boxes": boxes, "labels": torch.zeros(1)}])
    check([output], ["a.jpg"], {0: "cat"})
    assert output.boxes.tolist() == [[0, 0, 4, 4]]


@pytest.mark.parametrize(
    ("results", "cause"),
    [
        (None, "NoneType"),
        (GOOD, "one dict for each image"),
        ([{"boxes": [], "scores": []}], "has no 'labels'"),
        ([GOOD | {"boxes": np.zeros((1, 5))}], r"boxes \(1, 5\)"),
        ([GOOD | {"scores": [np.inf]}], "non-finite scores"),
        ([GOOD | {"labels": ["cat"]}], "labels that are not numbers"),
        ([GOOD | {"labels": [-1]}], "the label -1"),
        ([GOOD | {"labels": [0.5]}], "the label 0.5"),
        ([GOOD, GOOD], "2 results for a batch of 1 image"),
    ],
)
def test_output_outside_the_contract_is_refused(results, cause):
    with pytest.raises(DetcheckError, match=cause):
        check(to_host(results), ["a.jpg"], {0: "cat"})
