"""Crowded scenes in CityPersons' format, and its miss rate computed in the plainest way."""

import math

import numpy as np

POINTS = (0.01, 0.0178, 0.0316, 0.0562, 0.1, 0.1778, 0.3162, 0.5623, 1.0)


def streets(seed, images=30, people=8):
    """Boxes on a coarse grid and few distinct scores, so that ties and exact limits are common."""
    rng = np.random.default_rng(seed)
    truth = {
        "categories": [{"id": 1, "name": "pedestrian"}, {"id": 2, "name": "rider"}],
        "images": [],
        "annotations": [],
    }
    results = []
    for image in range(1, images + 1):
        truth["images"].append({"id": image, "im_name": f"town_{image:06}_leftImg8bit.png"})
        for _ in range(rng.integers(people + 1)):
            box = [
                10 * int(rng.integers(12)),
                10 * int(rng.integers(3)),
                30,
                int(rng.choice([15, 20, 45, 50, 75, 80, 120])),
            ]
            record = {"image_id": image, "category_id": 1, "bbox": box, "ignore": int(rng.random() < 0.15)}
            truth["annotations"].append(record | {"vis_ratio": float(rng.choice([0, 0.2, 0.4, 0.65, 0.8, 0.9, 1]))})
            for _ in range(rng.integers(4)):
                near = (box + 5 * rng.integers(-2, 3, 4) * (rng.random() < 0.6)).tolist()
                results.append({"image_id": image, "category_id": 1, "bbox": near, "score": int(rng.integers(40)) / 40})
    return truth, results


def overlap(box, other, of_box=False):
    sides = (min(box[at] + box[at + 2], other[at] + other[at + 2]) - max(box[at], other[at]) for at in (0, 1))
    shared = math.prod(max(side, 0) for side in sides)
    return shared and shared / (box[2] * box[3] + (0 if of_box else other[2] * other[3] - shared))


def log_average_miss_rate(truth, results, belongs, heights=(0, math.inf)):
    wanted = [each for each in truth["annotations"] if not each["ignore"] and belongs(each)]
    if not wanted:
        return None
    regions = [each for each in truth["annotations"] if each["ignore"] or not belongs(each)]
    free, false, recalls = list(wanted), 0, [0] * len(POINTS)
    for found in sorted(results, key=lambda each: (-each["score"], each["image_id"])):
        box, image = found["bbox"], found["image_id"]
        if not heights[0] / 1.25 <= box[3] < heights[1] * 1.25:
            continue
        best = max(
            ((overlap(box, each["bbox"]), at) for at, each in enumerate(free) if each["image_id"] == image),
            default=(0,),
        )
        if best[0] >= 0.5:
            del free[best[1]]
        else:
            false += not any(overlap(box, each["bbox"], True) >= 0.5 for each in regions if each["image_id"] == image)
        recall = 1 - len(free) / len(wanted)
        recalls = [
            recall if false / len(truth["images"]) <= point else old for point, old in zip(POINTS, recalls, strict=True)
        ]
    return math.prod(1 - each for each in recalls) ** (1 / len(POINTS))
