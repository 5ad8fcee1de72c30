"""The gate, `compare` and `diff` give one verdict on the same two measurements."""

import json
import shutil
from functools import partial
from pathlib import Path

import numpy as np
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from PIL import Image
from repositories import detcheck, write

CLASSES, IMAGES = ("a", "b", "c"), 12
LOOKUP = """
import json
import numpy as np

def detector(device):
    found = json.load(open("found.json"))

    def detect(image):
        own = [box for box in found if box["image_id"] == image[0, 0, 0]]
        boxes = np.array([box["bbox"] for box in own]).reshape(-1, 4)
        boxes[:, 2:] += boxes[:, :2]
        return {"boxes": boxes, "scores": [box["score"] for box in own], "labels": [box["category_id"] for box in own]}

    return lambda images: list(map(detect, images))
"""
OBJECTS = [
    {"image_id": image, "category_id": label, "bbox": [30 * label, 0, 20, 20]}
    for image in range(IMAGES)
    for label in range(len(CLASSES))
]
# For each class: on how many images it is found, and how far off.
models = st.tuples(*[st.tuples(st.sampled_from([0, 1, 5, 11, 12]), st.sampled_from([0, 0, 1, 4, 15]))] * len(CLASSES))
PERFECT, BLIND = (12, 0), (0, 0)


def detections(model):
    return [
        box | {"bbox": [box["bbox"][0] + model[box["category_id"]][1], 0, 20, 20], "score": 1 - box["image_id"] / 16}
        for box in OBJECTS
        if box["image_id"] < model[box["category_id"]][0]
    ]


def test_the_gate_compare_and_diff_agree(project):
    for image in range(IMAGES):
        Image.fromarray(np.full((20, 100, 3), image, np.uint8)).save(project.data / "val" / f"{image}.png")
    images = [{"id": image, "file_name": f"{image}.png"} for image in range(IMAGES)]
    categories = [{"id": label, "name": name} for label, name in enumerate(CLASSES)]
    write(project.annotations, json.dumps({"images": images, "categories": categories, "annotations": OBJECTS}))
    write(project.root / "lookup.py", LOOKUP)
    gate, seen = partial(project.run, only="accuracy"), set()

    @settings(max_examples=12, deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck))
    @given(models, models, st.sampled_from([0.3, 20, 100]), st.sampled_from([0.1, 0.5, 1]))
    @example([PERFECT] * 3, [PERFECT] * 3, 0.3, 0.5)
    @example([PERFECT, PERFECT, BLIND], [PERFECT] * 3, 0.3, 0.5)
    @example([PERFECT, BLIND, BLIND], [(8, 0), PERFECT, BLIND], 0.3, 0.5)
    @example([PERFECT] * 3, [PERFECT, PERFECT, BLIND], 100, 0.5)
    @example([PERFECT] * 3, [BLIND] * 3, 100, 1)
    def agree(before, after, map_drop, class_drop):
        shutil.rmtree(project.baselines, ignore_errors=True)
        budgets = f"max_map_drop = {map_drop}\nmax_class_drop = {class_drop}"
        project.suite(f"classes = {list(CLASSES)}\n{budgets}", source="python:lookup:detector")
        for name, model in (("before", [PERFECT, *before[1:]]), ("after", after)):
            for file in (f"{name}.json", "found.json"):
                write(Path(file), json.dumps(detections(model)))
            (verdict,) = gate("--detcheck-save=new", f"--detcheck-json={name}-run.json").verdicts.values()
        # A second run that never met the baseline, so that `compare` has no verdict of the gate's to repeat.
        gate("--detcheck-baselines=none", "--detcheck-json=apart.json")
        for sides in (("baselines", "after-run.json"), ("before-run.json", "apart.json")):
            status, output = detcheck("compare", *sides, "--json")
            assert (json.loads(output)["verdict"], status) == (verdict, verdict in ("regressed", "error"))
        options = f"--max-map-drop={map_drop}", f"--max-class-drop={class_drop}", "--resamples=40", "--json"
        status, output = detcheck("diff", project.data, "before.json", "after.json", *options)
        assert ("error" if status == 2 else json.loads(output)["verdict"]) == verdict
        seen.add(verdict)

    agree()
    assert seen == {"pass", "improved", "regressed", "error"}
