"""The AP that each kind of error costs, after Bolya et al.'s TIDE (2020): the gain from mending that kind alone."""

from dataclasses import dataclass, replace

import numpy as np

from detcheck.compiled import compiled
from detcheck.data.columns import Flags, Floats, Indices, grouped
from detcheck.metrics.curves import curves, unweighted
from detcheck.metrics.matching import Table, ranked
from detcheck.metrics.overlap import Shapes, overlap
from detcheck.metrics.scores import Evaluation

KINDS = ("class", "location", "both", "duplicate", "background", "missed")
CLASS, LOCATION, BOTH, DUPLICATE, BACKGROUND, MISSED = range(len(KINDS))
BACKGROUND_IOU = 0.1


@dataclass(frozen=True)
class Cost:
    count: int
    ap_lost: float  # at the protocol's lowest IoU threshold


def error_costs(evaluation: Evaluation) -> dict[str, Cost]:
    matches = evaluation.matches
    truth, wanted = matches.truth, matches.rules.wanted[0]
    first = np.uint16(1)
    plain = matches.table._replace(hit=matches.table.hit[:1] & first, counted=matches.table.counted[:1] & first)
    rows = _rows_of_detections(plain)
    false = rows[(plain.counted[0] > plain.hit[0])[rows]]  # in the order given, which keeps to one image at a time
    kind, target = _kinds(evaluation, plain.detection[false])
    unfound = wanted & ~matches.found_objects
    missed = unfound.copy()
    missed[target[kind <= LOCATION]] = False
    scored = np.unique(truth.label[wanted])

    def mean_ap(table: Table, objects: Flags) -> float:
        ap = curves(table, truth, objects[None], 1, unweighted(truth), evaluation.protocol.steps).ap
        return float(np.nan_to_num(ap[0, 0, scored], nan=1).mean())  # a class with nothing left to find is perfect

    actual = mean_ap(plain, wanted)
    costs = {}
    for number in range(MISSED):
        rows, objects = false[kind == number], target[kind == number]
        mended = plain._replace(counted=plain.counted.copy())
        mended.counted[0, rows] = 0
        if number <= LOCATION:
            mended = _redeemed(evaluation, mended, rows[unfound[objects]], objects[unfound[objects]])
        costs[KINDS[number]] = Cost(len(rows), mean_ap(mended, wanted) - actual)
    return costs | {KINDS[MISSED]: Cost(int(missed.sum()), mean_ap(plain, wanted & ~missed) - actual)}


def _rows_of_detections(table: Table) -> Indices:
    rows = np.empty_like(table.detection)
    rows[table.detection] = np.arange(len(rows))
    return rows


def _kinds(evaluation: Evaluation, detections: Indices) -> tuple[Indices, Indices]:
    """For each false positive: its kind and, if only its class or location is wrong, the object that it was for."""
    matches = evaluation.matches
    truth, found, threshold = matches.truth, matches.detections, matches.rules.thresholds[0]
    wanted = np.flatnonzero(matches.rules.wanted[0])
    by_image, image_start = grouped(truth.image[wanted], len(truth.images))
    highest, closest = np.zeros((2, len(detections))), np.zeros((2, len(detections)), np.int64)
    _find_closest(
        highest,
        closest,
        matches.shapes,
        detections,
        found.image[detections],
        found.label[detections],
        wanted[by_image],
        image_start,
        truth.label,
    )
    own, other = highest
    tests = {
        LOCATION: (own >= BACKGROUND_IOU) & (own < threshold),
        CLASS: other >= threshold,
        DUPLICATE: own >= threshold,
        BACKGROUND: other < BACKGROUND_IOU,
    }
    kind = np.select(list(tests.values()), list(tests), BOTH)
    return kind, np.where(kind == CLASS, closest[1], closest[0])


def _redeemed(evaluation: Evaluation, table: Table, rows: Indices, objects: Indices) -> Table:
    """Each of these objects is found by its best-scored error, which moves to the object's class."""
    truth, found = evaluation.matches.truth, evaluation.matches.detections
    by_score = np.argsort(-found.score[table.detection[rows]], kind="stable")
    objects, best = np.unique(objects[by_score], return_index=True)
    winners = rows[by_score[best]]
    hit, counted, label = table.hit.copy(), table.counted.copy(), found.label.copy()
    hit[0, winners] = counted[0, winners] = 1
    label[table.detection[winners]] = truth.label[objects]
    if np.array_equal(label, found.label):
        return table._replace(hit=hit, counted=counted)
    order, class_start = ranked(replace(found, label=label), len(truth.classes))
    moved = _rows_of_detections(table)[order]
    columns = table.image[moved], table.rank[moved], hit[0, moved][None], counted[0, moved][None], table.partner[moved]
    return Table(class_start, order, *columns)


@compiled
def _find_closest(
    highest: Floats,
    closest: Indices,
    shapes: Shapes,
    detections: Indices,
    image: Indices,
    label: Indices,
    objects: Indices,
    image_start: Indices,
    object_label: Indices,
) -> None:
    """Fills two rows each: a detection's highest overlap within its class and outside it, and those objects."""
    for row in range(len(detections)):
        for place in range(image_start[image[row]], image_start[image[row] + 1]):
            target = objects[place]
            value, side = overlap(shapes, detections[row], target), 0 if object_label[target] == label[row] else 1
            if value > highest[side, row]:
                highest[side, row], closest[side, row] = value, target
