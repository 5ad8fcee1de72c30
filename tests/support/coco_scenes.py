"""Generated COCO data, and pycocotools as the oracle for it."""

import json

import numpy as np
from pycocotools import mask as coco_mask

from detcheck.contracts.oracles import run_pycocotools
from detcheck.data.coco import read_truth
from detcheck.data.results import read_results
from detcheck.metrics.protocols import Coco
from detcheck.metrics.scores import evaluate

COCO_IDS = [
    *range(1, 12),
    *range(13, 26),
    27,
    28,
    *range(31, 45),
    *range(46, 66),
    67,
    70,
    *range(72, 83),
    *range(84, 91),
]


def hard_scenes(seed, masks=False):
    """On a coarse grid, so that scores and overlaps tie, IoUs meet thresholds, and areas meet the size limits."""
    rng = np.random.default_rng(seed)
    truth = {
        "images": [{"id": number, "width": 200, "height": 180} for number in (9, 2, 30, 4)],
        "categories": [{"id": number, "name": f"c{number}"} for number in (5, 1, 8)],
    }

    def boxes(count):
        corners, sizes = 8 * rng.integers(0, 4, (count, 2)), rng.choice([0, 16, 24, 32, 40, 48, 96, 112], (count, 2))
        return [
            {
                "image_id": int(rng.choice([9, 2, 30], p=[0.8, 0.1, 0.1])),
                "category_id": int(rng.choice([5, 5, 5, 1])),
                "bbox": box,
            }
            for box in np.hstack([corners, sizes]).tolist()
        ]

    truth["annotations"] = [
        each | {"id": number, "area": each["bbox"][2] * each["bbox"][3], "iscrowd": int(number % 7 == 0)}
        for number, each in enumerate(boxes(rng.integers(1, 40)), start=1)
    ]
    results = [each | {"score": int(rng.integers(8)) / 8} for each in boxes(rng.integers(1, 300))]
    if masks:
        for each in truth["annotations"] + results:
            x, y, width, height = each["bbox"]
            each["segmentation"] = [[x, y, x + width, y, x + width, y + height, x + width / 3, y + height]]
        for each in results:
            encoded = coco_mask.frPyObjects(each["segmentation"], 180, 200)[0]
            each["segmentation"] = encoded | {"counts": encoded["counts"].decode()}
            if seed % 2:
                del each["bbox"]
    return truth, results


def plain_scenes(class_ids=COCO_IDS, images=60, seed=0):
    """Images of several shapes, and a good detector's output with scores from 0.05 to 1."""
    rng = np.random.default_rng(seed)
    truth = {"images": [], "annotations": [], "categories": [{"id": each, "name": f"c{each}"} for each in class_ids]}
    results = []
    for image in range(1, images + 1):
        size = rng.integers(400, 1400, 2)
        truth["images"].append(
            {"id": image, "file_name": f"{image}.jpg", "width": int(size[0]), "height": int(size[1])}
        )
        for _ in range(4):
            number, box = len(results), np.hstack([rng.uniform(0.1, 0.6, 2) * size, rng.uniform(0.1, 0.3, 2) * size])
            about = {"image_id": image, "category_id": class_ids[number % len(class_ids)]}
            truth["annotations"].append(
                about | {"id": number + 1, "bbox": box.tolist(), "area": box[2] * box[3], "iscrowd": 0}
            )
            results.append(about | {"bbox": (box + rng.normal(0, 2, 4)).tolist(), "score": rng.uniform(0.05, 1)})
    return truth, results


def saved(folder, name, content):
    (folder / name).write_text(json.dumps(content))
    return folder / name


def scored(folder, truth, results, protocol=None, masks=False):
    objects = read_truth(saved(folder, "truth.json", truth), masks)
    reported = read_results(saved(folder, "results.json", results), objects)
    return evaluate(objects, reported.joined(), protocol or Coco())


def oracle(truth, results, iou_type="bbox", limit=100):
    """The twelve numbers in order, read from pycocotools' arrays, since its own summary knows only the limit 100."""
    run = run_pycocotools(truth, results, iou_type, maxDets=[1, 10, limit])
    precision, recall = run.eval["precision"][..., -1], run.eval["recall"]
    parts = [
        precision[..., 0],
        precision[0, ..., 0],
        precision[5, ..., 0],
        *(precision[..., size] for size in (1, 2, 3)),
    ]
    parts += [*(recall[..., 0, at] for at in range(3)), *(recall[..., size, -1] for size in (1, 2, 3))]
    return [float(part[part > -1].mean()) if (part > -1).any() else None for part in parts]
