"""The properties of IoU."""

from dataclasses import dataclass, replace

import numpy as np
from hypothesis import strategies as st

from detcheck.contracts import oracles, strategies
from detcheck.contracts.precision import Precision
from detcheck.contracts.runner import Kernel, Property, on_strided_input, require
from detcheck.data.columns import Floats

ROUNDINGS = 8
GUARD = 2e-6  # many implementations add up to 1e-6 to the union, to avoid dividing by zero


@dataclass(frozen=True)
class Case:
    precision: Precision
    boxes: Floats
    split: int  # the first list ends here
    padding: int = 0
    placement: tuple[float, float] = (0, 1)

    @property
    def sides(self) -> tuple[Floats, Floats]:
        extra = strategies.separate_boxes(self.padding)
        return np.vstack([extra, self.boxes[: self.split]]), np.vstack([extra, self.boxes[self.split :]])

    def __str__(self) -> str:
        lines = [f"boxes1 = {self.boxes[: self.split].tolist()}", f"boxes2 = {self.boxes[self.split :].tolist()}"]
        lines += [f"each after {self.padding} separate unit squares"] * bool(self.padding)
        lines += ["then moved by {:g} and scaled by {:g}".format(*self.placement)] * (self.placement != (0, 1))
        return "\n".join([*lines, f"in {self.precision.name}"])


def tolerance(precision: Precision, first: Floats, second: Floats) -> Floats:
    """(N, M): how far a right IoU may lie from the exact one."""
    union = oracles.intersection_and_union(first, second)[1]
    # Going through centres and sizes moves each edge by a rounding. In half precision that would excuse anything.
    reach = [
        np.abs(boxes).max(axis=1, initial=0) * (boxes[:, 2:] - boxes[:, :2]).sum(axis=1) for boxes in (first, second)
    ]
    edges = 0 if precision.is_half else 2 * precision.epsilon * (reach[0][:, None] + reach[1])
    return ROUNDINGS * precision.epsilon + (GUARD + edges) / np.where(union > 0, union, np.nan)


def properties(precision: Precision) -> list[Property]:
    def cases(boxes: st.SearchStrategy[Floats], **more: st.SearchStrategy[object]) -> st.SearchStrategy[Case]:
        def case(boxes: Floats, share: float, **rest: object) -> Case:
            return Case(precision, boxes, round(share * len(boxes)), **rest)  # type: ignore[arg-type]

        return st.builds(case, boxes, st.sampled_from([0.5, 0.34, 0.66]), **more)

    anywhere, on_grid = strategies.boxes(precision, 2, 8), strategies.grid_boxes(2)
    square = np.array([[0.0, 0, 2, 2]])
    known = [
        *(
            Case(precision, np.repeat(square, count, axis=0), split)
            for count, split in ((2, 1), (1, 0), (1, 1), (0, 0))
        ),
        Case(precision, np.vstack([square, square + 3]), 1),
        Case(precision, np.vstack([square, square + 1]) * 256, 1),
        Case(precision, np.vstack([square, square + 1]) / 64, 1),
    ]
    return [
        Property(is_exact, cases(anywhere), 150, known),
        Property(is_exact, cases(anywhere, padding=strategies.padding()), 25, [replace(known[0], padding=1100)]),
        Property(on_strided_input(is_exact), cases(anywhere), 15),
        Property(counts_pixels, cases(on_grid), 20),
        Property(is_in_range, cases(anywhere), 20),
        Property(is_symmetric, cases(anywhere), 20),
        Property(has_identity, cases(anywhere), 20),
        Property(is_invariant, cases(on_grid, placement=strategies.placements(precision, exact=True)), 20),
        Property(is_a_metric, cases(strategies.boxes(precision, 3)), 20),
    ]


def is_exact(kernel: Kernel, case: Case) -> None:
    """IoU is the intersection's area over the union's. For two empty boxes it is undefined, and any value passes."""
    _require_close(_call(kernel, *case.sides), oracles.iou(*case.sides), tolerance(case.precision, *case.sides))


def counts_pixels(kernel: Kernel, case: Case) -> None:
    """On whole coordinates, IoU is the share of pixels that two boxes have in common, with x2 and y2 left out."""
    _require_close(_call(kernel, *case.sides), oracles.counted_iou(*case.sides), tolerance(case.precision, *case.sides))


def is_in_range(kernel: Kernel, case: Case) -> None:
    """IoU lies between 0 and 1."""
    got = _call(kernel, *case.sides)
    _require_close(got, np.nan_to_num(got).clip(0, 1), tolerance(case.precision, *case.sides))


def is_symmetric(kernel: Kernel, case: Case) -> None:
    """Swapping the two lists transposes the result."""
    first, second = case.sides
    swapped = _call(kernel, second, first).T
    _require_close(_call(kernel, first, second), swapped, 2 * tolerance(case.precision, first, second))


def has_identity(kernel: Kernel, case: Case) -> None:
    """A box that has area has an IoU of 1 with itself."""
    got = _call(kernel, case.boxes, case.boxes)
    _require_close(got, np.where(np.eye(len(got)), 1, got), tolerance(case.precision, case.boxes, case.boxes))


def is_invariant(kernel: Kernel, case: Case) -> None:
    """Moving and scaling all boxes alike changes nothing, as long as no coordinate is rounded."""
    placed = [(side + case.placement[0]) * case.placement[1] for side in case.sides]
    allowed = tolerance(case.precision, *case.sides) + tolerance(case.precision, *placed)
    _require_close(_call(kernel, *placed), _call(kernel, *case.sides), allowed)


def is_a_metric(kernel: Kernel, case: Case) -> None:
    """1 - IoU obeys the triangle inequality, among boxes that have area."""
    boxes = case.boxes[(case.boxes[:, 2:] > case.boxes[:, :2]).all(axis=1)]
    distance, allowed = 1 - _call(kernel, boxes, boxes), tolerance(case.precision, boxes, boxes)
    detour = ((distance + allowed)[:, :, None] + (distance + allowed)[None]).min(axis=1, initial=np.inf)
    _require_close(distance, np.minimum(distance, detour), allowed)


def _call(kernel: Kernel, first: Floats, second: Floats) -> Floats:
    got, shape = np.asarray(kernel(first, second), np.float64), (len(first), len(second))
    require(got.shape == shape, f"the result has the shape {got.shape}, not {shape}")
    return got


def _require_close(got: Floats, expected: Floats, allowed: Floats) -> None:
    """Wherever `allowed` is defined."""
    for row, column in np.argwhere(~np.isnan(allowed) & ~(np.abs(got - expected) <= allowed))[:1]:
        raise AssertionError(f"[{row}, {column}] is {got[row, column]:.9g}, not {expected[row, column]:.9g}")
