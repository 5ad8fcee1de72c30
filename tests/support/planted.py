"""Plain implementations of the four, each with a switch for the mistakes that people make in it."""

import itertools

import numpy as np
import torch
from pycocotools import mask as coco_mask
from scipy.optimize import linear_sum_assignment

IOU_BUGS = (
    *("plus one", "no clamp", "clamped product", "union keeps the overlap", "over the smaller box", "read as xywh"),
    *("enclosing box as union", "half precision", "whole pixels", "union at least 1", "large epsilon", "transposed"),
    *("absolute sides", "clipped to the image", "squeezed", "last tile skipped", "int32 areas", "edits its input"),
)
NMS_BUGS = (
    *(
        "plus one",
        "no clamp",
        "over the smaller box",
        "half precision",
        "union at least 1",
        "suppressed boxes suppress",
    ),
    *(
        "unsorted output",
        "ascending scores",
        "assumes sorted input",
        "indices into the sorted boxes",
        "only the last kept",
    ),
    *(
        "fixed threshold",
        "rounded threshold",
        "ties all survive",
        "drops low scores",
        "top 1000",
        "within blocks of 64",
    ),
    *("half-precision scores", "returns a mask", "drops empty boxes", "distance IoU", "last box lost"),
    *("loses bit 63", "ignores strides"),
)
BATCHED_NMS_BUGS = ("ignores classes", "small offset", "half-precision offset", "grouped by class", "skips class 0")
ASSIGNMENT_BUGS = (
    *("greedy by row", "greedy by cost", "maximises", "nearest for each row", "crops to a square", "keeps the padding"),
    *("swapped results", "integer costs", "half precision", "absolute costs", "infinity as zero", "only pair swaps"),
    *("scales each row", "shifts rows when tall", "greedy when large", "edits its input"),
)
COCO_BUGS = (
    *(
        "crowds dropped",
        "crowds are objects",
        "crowd by IoU",
        "crowd used once",
        "11 points",
        "every point",
        "no envelope",
    ),
    *(
        "strict threshold",
        "plus one",
        "no limit",
        "limit for each image",
        "limit before sorting",
        "first fit",
        "reused objects",
    ),
    *(
        "box area",
        "open size ranges",
        "strays count in every size",
        "crowds win",
        "empty classes score 0",
        "nine thresholds",
    ),
    *("empty images skipped", "score cut", "ranked within images", "recall from the right", "rounded scores"),
)


def iou(first, second, bug=None):
    if bug == "edits its input":
        first += 1
        second = second + 1
    prepare = {
        "read as xywh": lambda boxes: torch.cat([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]], dim=1),
        "half precision": torch.Tensor.half,
        "whole pixels": torch.trunc,
        "clipped to the image": lambda boxes: boxes.clamp(min=0),
    }.get(bug, torch.Tensor.double)
    a, b, one = prepare(first)[:, None], prepare(second)[None], int(bug == "plus one")
    sides = torch.minimum(a[..., 2:], b[..., 2:]) - torch.maximum(a[..., :2], b[..., :2]) + one
    shared = {"no clamp": sides, "clamped product": sides, "absolute sides": sides.abs()}.get(
        bug, sides.clamp(min=0)
    ).prod(-1)
    shared = shared.clamp(min=0) if bug == "clamped product" else shared
    areas = [(each[..., 2:] - each[..., :2] + one).prod(-1) for each in (a, b)]
    areas = [(each + 2**31) % 2**32 - 2**31 for each in areas] if bug == "int32 areas" else areas
    union = areas[0] + areas[1] - shared
    union = {
        "union keeps the overlap": union + shared,
        "over the smaller box": torch.minimum(*areas),
        "enclosing box as union": (torch.maximum(a[..., 2:], b[..., 2:]) - torch.minimum(a[..., :2], b[..., :2])).prod(
            -1
        ),
        "union at least 1": union.clamp(min=1),
        "large epsilon": union + 1e-3,
    }.get(bug, union + 1e-7 * (bug != "half precision"))
    result = shared / union
    if bug == "last tile skipped" and len(result) > 64:
        result[len(result) // 64 * 64 :] = 0
    return result.T if bug == "transposed" else result.squeeze() if bug == "squeezed" else result


def nms(boxes, scores, threshold, bug=None, inclusive=False):
    boxes = boxes.as_strided(boxes.shape, (4, 1)) if bug == "ignores strides" else boxes
    overlaps = iou(boxes, boxes, bug if bug in IOU_BUGS else None)
    if bug == "distance IoU":
        overlaps -= torch.cdist(boxes.double(), boxes.double()) ** 2 / (1e-9 + 4 * (boxes.double() ** 2).sum())
    threshold = {"fixed threshold": 0.5, "rounded threshold": round(threshold, 2)}.get(bug, threshold)
    hits = (overlaps >= threshold if inclusive else overlaps > threshold).numpy()
    ranks = (scores.half() if bug == "half-precision scores" else scores).double().numpy()
    order = np.argsort(ranks, kind="stable")[::-1] if inclusive else np.argsort(-ranks, kind="stable")
    order = {
        "ascending scores": order[::-1],
        "assumes sorted input": np.sort(order),
        "drops low scores": order[ranks[order] > 0],
        "top 1000": order[:1000],
        "drops empty boxes": order[(boxes[:, 2:] > boxes[:, :2]).all(dim=1).numpy()[order]],
        "last box lost": order[: max(len(order) - 1, 1)],
    }.get(bug, order)
    alive = np.zeros(len(order), bool)
    for place, box in enumerate(order):
        rivals = np.arange(place) if bug == "suppressed boxes suppress" else np.flatnonzero(alive)
        rivals = {
            "only the last kept": rivals[-1:],
            "ties all survive": rivals[ranks[order[rivals]] > ranks[box]],
            "within blocks of 64": rivals[rivals // 64 == place // 64],
        }.get(bug, rivals)
        alive[place] = not hits[order[rivals], box].any() or (bug == "loses bit 63" and place % 64 == 63)
    kept = order[alive]
    wrong = {
        "unsorted output": np.sort(kept),
        "indices into the sorted boxes": np.flatnonzero(alive),
        "returns a mask": alive,
    }
    return torch.tensor(wrong.get(bug, kept))


def batched_nms(boxes, scores, labels, threshold, bug=None):
    if bug in ("ignores classes", "small offset", "half-precision offset"):
        moved = boxes + labels[:, None] * {"ignores classes": 0, "small offset": 640}.get(bug, 40_000)
        return nms(moved.half() if bug == "half-precision offset" else moved, scores, threshold)
    groups = [(labels == label).nonzero()[:, 0] for label in labels.unique() if label or bug != "skips class 0"]
    kept = torch.cat([labels[:0], *(rows[nms(boxes[rows], scores[rows], threshold)] for rows in groups)])
    return kept if bug == "grouped by class" else kept[scores[kept].argsort(descending=True)]


def assignment(cost, bug=None):
    rows, columns = cost.shape
    if bug in ("greedy by row", "greedy by cost", "only pair swaps") or (bug == "greedy when large" and rows > 32):
        pairs = {}
        for row, column in sorted(
            np.ndindex(rows, columns), key=lambda at: (at[0] * (bug == "greedy by row"), cost[at])
        ):
            if row not in pairs and column not in pairs.values():
                pairs[row] = column
        for a, b in list(itertools.combinations(pairs, 2)) * 3 if bug == "only pair swaps" else ():
            if cost[a, pairs[b]] + cost[b, pairs[a]] < cost[a, pairs[a]] + cost[b, pairs[b]]:
                pairs[a], pairs[b] = pairs[b], pairs[a]
        return list(pairs), list(pairs.values())
    if not cost.size:
        return [], []
    if bug == "nearest for each row":
        return np.arange(rows), cost.argmin(axis=1)
    if bug == "edits its input":
        cost -= cost.min()
    with np.errstate(all="ignore"):
        changed = {
            "maximises": -cost,
            "crops to a square": cost[:columns, :rows],
            "keeps the padding": np.pad(cost, ((0, max(columns - rows, 0)), (0, max(rows - columns, 0)))),
            "integer costs": np.round(cost),
            "half precision": cost.astype(np.float16),
            "absolute costs": np.abs(cost),
            "infinity as zero": np.nan_to_num(cost, posinf=0),
            "scales each row": cost / (np.abs(np.nan_to_num(cost, posinf=0)).max(axis=1, keepdims=True) + 1e-30),
            "shifts rows when tall": cost - cost.min(axis=1, keepdims=True),
        }.get(bug, cost)
    return linear_sum_assignment(changed)[:: -1 if bug == "swapped results" else 1]


def coco(truth, results, bug=None):
    thresholds = np.linspace(0.5, 0.95, 10)[: 9 if bug == "nine thresholds" else 10]
    objects = [each for each in truth["annotations"] if not (each["iscrowd"] and bug == "crowds dropped")]
    objects = [each | {"iscrowd": 0} for each in objects] if bug == "crowds are objects" else objects
    found = [each for each in results if each["score"] > 0.05 or bug != "score cut"]
    found = [each | {"score": round(each["score"], 3)} for each in found] if bug == "rounded scores" else found
    if bug == "empty images skipped":
        found = [each for each in found if each["image_id"] in {thing["image_id"] for thing in objects}]
    if bug != "limit before sorting":
        found = sorted(found, key=lambda each: -each["score"])
    table = {}
    for size, (low, high) in {"": (0, 1e10), "s": (0, 32**2), "m": (32**2, 96**2), "l": (96**2, 1e10)}.items():
        fits = (lambda area, low=low, high=high: low <= area < high) if bug == "open size ranges" else None
        fits = fits or (lambda area, low=low, high=high: low <= area <= high)
        classes = [_class_scores(each["id"], objects, found, thresholds, fits, bug) for each in truth["categories"]]
        classes = [
            np.zeros((len(thresholds), 4)) if each is None and bug == "empty classes score 0" else each
            for each in classes
        ]
        present = [each for each in classes if each is not None]
        table[size] = np.mean(present, axis=0) if present else np.full((len(thresholds), 4), np.nan)
    numbers = {"mAP": table[""][:, 0], "AP50": table[""][0, 0], "AP75": table[""][5, 0]}
    numbers |= {f"AR{limit}": table[""][:, at] for at, limit in enumerate((1, 10, 100), start=1)}
    numbers |= {f"{kind}{size}": table[size][:, at] for size in "sml" for kind, at in (("AP", 0), ("AR", 3))}
    return {key: np.mean(values) for key, values in numbers.items()}


def _class_scores(label, objects, found, thresholds, fits, bug):
    """(thresholds, 4): AP, then recall at 1, 10 and 100 detections."""

    def wanted(thing):
        return not thing["iscrowd"] and fits(
            thing["bbox"][2] * thing["bbox"][3] if bug == "box area" else thing["area"]
        )

    objects = [each for each in objects if each["category_id"] == label]
    if not (total := sum(map(wanted, objects))):
        return None
    outcomes = [[] for _ in thresholds]
    for image in sorted({each["image_id"] for each in found}):
        things, here = ([each for each in listed if each["image_id"] == image] for listed in (objects, found))
        here = [each for each in here[: 100 if bug == "limit for each image" else None] if each["category_id"] == label]
        here = sorted(here[: None if bug == "no limit" else 100], key=lambda each: -each["score"])
        boxes = [
            np.reshape([each["bbox"] for each in listed], (-1, 4)) + np.array([0.0, 0, 1, 1]) * (bug == "plus one")
            for listed in (here, things)
        ]
        overlaps = coco_mask.iou(*boxes, [each["iscrowd"] and bug != "crowd by IoU" for each in things])
        for threshold, listed in zip(thresholds, outcomes, strict=True):
            taken = set()
            for rank, each in enumerate(here):
                reach = threshold + 1e-12 * (bug == "strict threshold")
                free = [at for at in range(len(things)) if overlaps[rank, at] >= reach and at not in taken]
                if not free:
                    if fits(each["bbox"][2] * each["bbox"][3]) or bug == "strays count in every size":
                        listed.append((each["score"], rank, False))
                    continue
                best = max(
                    (wanted(things[at]) or bug == "crowds win", -at if bug == "first fit" else overlaps[rank, at], at)
                    for at in free
                )[2]
                if bug != "reused objects" and (not things[best]["iscrowd"] or bug == "crowd used once"):
                    taken.add(best)
                if wanted(things[best]):
                    listed.append((each["score"], rank, True))
    return np.array([_curve(listed, total, bug) for listed in outcomes])


def _curve(outcomes, total, bug):
    outcomes = outcomes if bug == "ranked within images" else sorted(outcomes, key=lambda each: -each[0])
    hits = np.cumsum([hit for *_, hit in outcomes])
    recall, precision = hits / total, hits / np.arange(1, len(hits) + 1)
    precision = precision if bug == "no envelope" else np.maximum.accumulate(precision[::-1])[::-1]
    points = np.linspace(0, 1, 11 if bug == "11 points" else 101)
    read = np.append(precision, 0)[
        np.searchsorted(recall, points, side="right" if bug == "recall from the right" else "left")
    ]
    ap = np.diff(recall, prepend=0) @ precision if bug == "every point" else read.mean()
    limits = (1, 10, np.inf)
    return [ap, *(sum(hit for _, rank, hit in outcomes if rank < limit) / total for limit in limits)]
