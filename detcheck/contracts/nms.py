"""The properties of non-maximum suppression.

Separation, cover and order together admit exactly the answers of greedy NMS under some order of tied scores, with
either choice wherever an IoU is within rounding of the threshold.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from hypothesis import strategies as st

from detcheck.contracts import oracles, strategies
from detcheck.contracts.iou import tolerance
from detcheck.contracts.precision import Precision
from detcheck.contracts.runner import Kernel, Property, on_strided_input, require
from detcheck.data.columns import Flags, Floats, Indices

THRESHOLDS = (0.5, 0.3, 0.7, 0.45, 0.1, 0.9, 0.0, 1.0)
LABELS = (0, 1, 2, 90)
PADDING_SCORE = 0.625  # among the others, so that a box and the one it suppresses can lie far apart in the ranking


@dataclass(frozen=True)
class Case:
    precision: Precision
    drawn_boxes: Floats
    drawn_scores: Floats
    threshold: float
    padding: int = 0
    labels: Indices | None = None
    recipe: str = ""  # in place of a listing too long to read

    @cached_property
    def boxes(self) -> Floats:
        return np.vstack([self.drawn_boxes, strategies.separate_boxes(self.padding)])

    @cached_property
    def scores(self) -> Floats:
        return self.precision.held(np.append(self.drawn_scores, [PADDING_SCORE] * self.padding))

    @cached_property
    def overlaps(self) -> Floats:
        return np.where(self._rivals, oracles.iou(self.boxes, self.boxes), -np.inf)

    @cached_property
    def conflicts(self) -> tuple[Flags, Flags]:
        """(N, N) twice: the pairs that must suppress each other, and those that may."""
        excess, allowed = self.overlaps - self.threshold, tolerance(self.precision, self.boxes, self.boxes)
        return excess > allowed, self._rivals & ~(excess < -allowed)

    @property
    def _rivals(self) -> Flags:
        others = ~np.eye(len(self.boxes), dtype=bool)
        return others if self.labels is None else others & (self.labels[:, None] == self.labels)

    def only(self, rows: Indices) -> "Case":
        labels = None if self.labels is None else self.labels[rows]
        return Case(self.precision, self.boxes[rows], self.scores[rows], self.threshold, labels=labels)

    def __str__(self) -> str:
        lines = [f"boxes = {self.drawn_boxes.tolist()}", f"scores = {self.drawn_scores.tolist()}"]
        lines += [] if self.labels is None else [f"labels = {self.labels.tolist()}"]
        lines = [self.recipe] if self.recipe else lines
        lines += [f"then {self.padding} separate unit squares with the score {PADDING_SCORE}"] * bool(self.padding)
        right = oracles.greedy_nms(self.overlaps, self.scores, self.threshold)
        return "\n".join(
            [*lines, f"iou_threshold = {self.threshold!r}, in {self.precision.name}", f"right: {_short(right)}"]
        )


def properties(precision: Precision) -> list[Property]:
    def case(lefts: list[int], scores: list[float], threshold: float = 0.5, scale: float = 1) -> Case:
        boxes = np.reshape([[left, 0, left + 10, 10] for left in lefts], (-1, 4)) * float(scale)
        return Case(precision, boxes, np.array(scores), threshold)

    known = [
        case([], []),
        case([0], [0.5]),
        case([0, 20], [0.25, 0.75]),
        case([0, 0], [0.5, 0.5]),
        case([0, 3, 6], [0.9, 0.75, 0.5]),
        case([0, 1], [0.9, 0.5], scale=64),
        case([0, 4], [0.9, 0.5], scale=1 / 64),
    ]
    padded = [replace(case([0, 1], [0.9, 0.5]), padding=count) for count in (64, 1100)]
    lefts = np.arange(70.0)[:, None] * [3, 0, 3, 0]
    chain = Case(
        precision,
        lefts + np.array([0, 0, 10, 10]),
        1 - np.arange(70) / 128,
        0.5,
        recipe="70 squares of side 10, 3 apart in a row, with falling scores",
    )
    known += [case([0, 0], scores) for scores in ([-2.5, -1.5], [20.0, 30.0], [30.0, 20.0])]
    padded += [chain, _stacks(precision, 130)]
    plain = _cases(precision, strategies.boxes(precision, 2, 10))
    return [
        Property(is_greedy, plain, 200, known),
        Property(is_greedy, st.builds(replace, plain, padding=strategies.padding()), 25, padded),
        Property(on_strided_input(is_greedy), plain, 15),
        Property(is_idempotent, plain, 25),
        Property(ignores_input_order, plain, 25),
    ]


def class_properties(precision: Precision) -> list[Property]:
    """On positive coordinates that stay exact when classes are moved apart, as torchvision's batched_nms needs."""
    parts = strategies.grid_boxes(0, 10), strategies.placements(precision, exact=True)
    boxes = st.builds(lambda grid, place: (grid + place[0]) * place[1], *parts)
    labelled = _cases(precision, boxes, labelled=True)
    known = [
        Case(precision, np.array([[0.0, 0, side, side]] * 2), np.array([0.9, 0.5]), 0.01, labels=np.array(labels))
        for side, labels in ((8, [0, 1]), (4096, [0, 1]), (4096, [90, 90]))
    ]
    many = _stacks(precision, 400)
    known.append(replace(many, labels=np.arange(1200) % 2, recipe=f"{many.recipe}, labelled 0 and 1 in turn"))
    return [Property(is_greedy, labelled, 150, known), Property(keeps_classes_apart, labelled, 25)]


def is_greedy(kernel: Kernel, case: Case) -> None:
    """Kept boxes come best first and overlap by no more than the threshold, and each dropped box overlaps a kept
    one that scores no less. Only boxes of one class count against each other."""
    kept, (must, may), scores = _call(kernel, case), case.conflicts, case.scores
    gave = f"it gave {_short(kept.tolist())}"
    require((np.diff(scores[kept]) <= 0).all(), f"{gave}, which is not in order of falling score")
    for first, second in kept[np.argwhere(must[np.ix_(kept, kept)])[:1]]:
        raise AssertionError(f"{gave}, but {first} and {second} have an IoU of {case.overlaps[first, second]:.9g}")
    covered = (may[:, kept] & (scores[kept] >= scores[:, None])).any(axis=1)
    for dropped in np.setdiff1d(np.flatnonzero(~covered), kept)[:1]:
        raise AssertionError(f"{gave}, but no better kept box suppresses {dropped}")


def is_idempotent(kernel: Kernel, case: Case) -> None:
    """NMS of the kept boxes keeps them all, unless an IoU among them is at the threshold."""
    survivors = case.only(_call(kernel, case))
    if not survivors.conflicts[1].any():
        again = _call(kernel, survivors)
        require(len(again) == len(survivors.boxes), f"a second pass kept {len(again)} of {len(survivors.boxes)}")


def ignores_input_order(kernel: Kernel, case: Case) -> None:
    """Reversing the input keeps the same boxes, if the answer does not hang on a tie or on the threshold itself."""
    if _has_one_answer(case):
        backwards = np.arange(len(case.boxes))[::-1]
        first, second = (
            sorted(_call(kernel, case).tolist()),
            sorted(backwards[_call(kernel, case.only(backwards))].tolist()),
        )
        require(first == second, f"it kept {first}, but {second} when reversed")


def keeps_classes_apart(kernel: Kernel, case: Case) -> None:
    """A class alone keeps the boxes that it keeps among the others, if the answer does not hang on a tie or on the
    threshold itself."""
    assert case.labels is not None
    together = _call(kernel, case)
    for label in np.unique(case.labels) if _has_one_answer(case) else ():
        rows = np.flatnonzero(case.labels == label)
        alone, among = sorted(rows[_call(kernel, case.only(rows))].tolist()), np.intersect1d(together, rows).tolist()
        require(alone == among, f"class {label} kept {alone} alone, but {among} among the others")


@st.composite
def _cases(draw: st.DrawFn, precision: Precision, drawn: st.SearchStrategy[Floats], labelled: bool = False) -> Case:
    boxes = draw(drawn)
    scores = np.array([draw(strategies.scores()) for _ in boxes])
    labels = np.array([draw(st.sampled_from(LABELS)) for _ in boxes], np.int64) if labelled else None
    overlaps = oracles.iou(boxes, boxes)
    met = np.unique(overlaps[(overlaps > 0.01) & (overlaps < 0.99)])
    threshold = draw(st.sampled_from(THRESHOLDS))
    if len(met) and draw(st.booleans()):  # exactly at an IoU that occurs, or just beside it
        threshold = float(met[draw(st.integers(0, len(met) - 1))]) + draw(
            st.sampled_from([0, 1e-2, -1e-2, 1e-4, -1e-4])
        )
    return Case(precision, boxes, scores, threshold, labels=labels)


def _stacks(precision: Precision, count: int) -> Case:
    """Boxes to suppress at every place of a kernel's bit masks."""
    rng = np.random.default_rng(0)
    boxes = rng.permutation(np.repeat(strategies.separate_boxes(count), 3, axis=0))
    recipe = f"{count} separate unit squares, each three times, shuffled and with random scores"
    return Case(precision, boxes, rng.random(len(boxes)), 0.5, recipe=recipe)


def _has_one_answer(case: Case) -> bool:
    must, may = case.conflicts
    return not (may & (~must | (case.scores[:, None] == case.scores))).any()


def _call(kernel: Kernel, case: Case) -> Indices:
    labels = () if case.labels is None else (case.labels,)
    got = np.asarray(kernel(case.boxes, case.scores, *labels, case.threshold))
    require(got.ndim == 1 and (got.dtype.kind in "iu" or not got.size), f"it gave {got.dtype} {got.shape}, not indices")
    listed = got.tolist()
    valid = len(set(listed)) == len(listed) and set(listed) <= set(range(len(case.boxes)))
    require(valid, f"it gave {_short(listed)}, which are not distinct indices of the boxes")
    return got.astype(np.int64)


def _short(indices: list[int]) -> str:
    return str(indices) if len(indices) <= 12 else f"{str(indices[:6])[:-1]}, ...] ({len(indices)} in all)"
