"""Count how often the class rule fires on harmless changes to real detections, and on classes that were removed."""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
from rates import print_table

from detcheck.data.columns import rows_by_key
from detcheck.data.formats import read_annotations
from detcheck.data.results import read_results
from detcheck.metrics.protocols import Coco
from detcheck.metrics.scores import evaluate
from detcheck.store.baselines import AccuracyBaseline
from detcheck.store.checks import Rule
from detcheck.verdict.budgets import Budgets
from detcheck.verdict.judge import judge
from detcheck.verdict.reference import Reference

FILES = {
    "DETR": "coco130/detections/detr_fp32.json",
    "DETR in BF16": "coco130/detections/detr_bf16.json",
    "YOLOX-nano": "detectors/yolox_nano.json",
    "FastestDet": "detectors/fastestdet_before.json",
    "FastestDet improved": "detectors/fastestdet_after.json",
}
MODELS = ("DETR", "YOLOX-nano", "FastestDet")


def resampled(table, images):
    rows = rows_by_key(table.image, len(images))
    taken = table.take(np.concatenate([rows[image] for image in images]))
    return replace(taken, image=np.repeat(np.arange(len(images)), [len(rows[image]) for image in images]))


def jittered(found, size, rng):
    """Move each side of a box by about this share of its size, and each score by this share of itself."""
    xywh = found.xywh + rng.normal(0, size, found.xywh.shape) * np.tile(found.xywh[:, 2:], 2)
    return replace(found, xywh=xywh, score=found.score * rng.lognormal(0, size, len(found)))


def confident(found):
    return found.take(found.score >= 0.5)


def record(truth, found):
    return AccuracyBaseline.of(evaluate(truth, found, Coco()), hardware=None, protocol={}, under_test={})


def checks(before, after):
    return judge(Reference("stored", before, Budgets().or_defaults()), after)


def samples(truth, count, rng):
    """Yield a function that puts any table on one bootstrap resample of the images, and that resample's truth."""
    for _ in range(count):
        images = rng.integers(len(truth.images), size=len(truth.images))
        yield lambda table, images=images: resampled(table, images), resampled(truth, images)


def harmless(runs, rng):
    """Yield each kind of change's name, and a function that makes one pair of detections."""
    yield "DETR, FP32 -> BF16", lambda: (runs["DETR"], runs["DETR in BF16"])
    yield "FastestDet's real improvement", lambda: (runs["FastestDet"], runs["FastestDet improved"])
    for size in (0.003, 0.01, 0.03):
        for name, kept in (("", lambda found: found), (", scores of 0.5 and up", confident)):

            def pair(size=size, kept=kept):
                found = runs[rng.choice(MODELS)]
                return kept(found), kept(jittered(found, size, rng))

            yield f"noise of {size:.1%} on boxes and scores{name}", pair


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with coco130/ and detectors/")
    parser.add_argument("--resamples", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=2027)
    arguments = parser.parse_args()
    truth, rng = read_annotations(arguments.data / "coco130").truth, np.random.default_rng(arguments.seed)
    runs = {name: read_results(arguments.data / file, truth).joined() for name, file in FILES.items()}
    rows = []
    for name, pair in harmless(runs, rng):
        found = [
            {check.rule for check in checks(*(record(labels, on(side)) for side in pair()))}
            for on, labels in samples(truth, arguments.resamples, rng)
        ]
        rows.append(
            [name, *(sum(rule in rules for rules in found) for rule in (Rule.CLASS_AP, Rule.MAP_OF_OTHER_CLASSES))]
        )
    print_table(
        [
            f"harmless change, {arguments.resamples:,} resamples each",
            "a class collapsed",
            "only the other classes fell",
        ],
        rows,
    )
    caught = []
    for on, labels in samples(truth, arguments.resamples // 20, rng):
        for found in (on(runs[name]) for name in MODELS):
            before = record(labels, found)
            for label, name in enumerate(labels.distinct_classes):
                if before.objects_by_class[name] >= 10 and before.ap_by_class[name] >= 0.1:
                    after = record(labels, found.take(found.label != label))
                    caught.append(any(check.name == f"AP of {name}" for check in checks(before, after)))
    print(f"Removed classes with 10 objects and 10 AP: {sum(caught):,} of {len(caught):,} caught.")


if __name__ == "__main__":
    main()
