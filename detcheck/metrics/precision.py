"""Precision over recall, for drawing."""

import numpy as np

from detcheck.metrics.matching import Matches

RECALLS = np.linspace(0, 1, 101)
DRAWN_IOUS = (0.5, 0.75)


def precision_curves(matches: Matches) -> dict[str, list[float]]:
    """The mean over the classes, at the `RECALLS`. Its own mean is COCO's AP at that IoU."""
    truth, table, curves = matches.truth, matches.table, {}
    objects = np.bincount(truth.label[matches.rules.wanted[0]], minlength=len(truth.classes))
    for bit in np.flatnonzero(np.isin(matches.rules.thresholds, DRAWN_IOUS)).tolist():
        by_class = []
        for label in np.flatnonzero(objects):
            rows = slice(*table.class_start[label : label + 2])
            found = np.cumsum(table.hit[0, rows][table.counted[0, rows] >> bit & 1 > 0] >> bit & 1)
            best = np.maximum.accumulate(np.append(found / np.arange(1, len(found) + 1), 0)[::-1])[::-1]
            by_class.append(best[np.searchsorted(found / objects[label], RECALLS)])
        curves[f"IoU {matches.rules.thresholds[bit]:g}"] = np.mean(by_class, axis=0).round(4).tolist()
    return curves
