"""One data set, as each labelling tool exports it."""

import json

import numpy as np
from PIL import Image

OBJECTS = [("a.1", "no", 20, 10, 40, 30), ("a.1", "010", 0, 0, 200, 100), ("b", "010", 100, 50, 20, 10)]
LABELS = {"a.1": "0 0.2 0.25 0.2 0.3\n1 .5 .5 1 1\n", "b": "1 0.55 0.55 0.1 0.1"}
NOTES = json.dumps({"categories": [{"id": 1, "name": "010"}, {"id": 0, "name": "no"}]})
NAMES = "names: [no, 010]\n"


def xml(stem, filename=None, width=200, extra=""):
    boxes = (
        f"<object><name> {name} </name>{extra}<bndbox><ymin>{y}</ymin><xmin>{x}.0</xmin><xmax>{x + w}</xmax>"
        f"<ymax>{y + h}</ymax></bndbox></object>"
        for image, name, x, y, w, h in OBJECTS
        if image == stem
    )
    size = f"<size><width>{width}</width><height>100</height></size>"
    return f"<annotation><filename>{filename or stem + '.jpg'}</filename>{size}{''.join(boxes)}</annotation>"


def coco(prefix):
    images = [{"id": stem, "file_name": f"{prefix}{stem}.jpg", "width": 200, "height": 100} for stem in (*LABELS, "c")]
    annotations = [{"image_id": image, "category_id": name, "bbox": box} for image, name, *box in OBJECTS]
    return json.dumps(
        {"images": images, "annotations": annotations, "categories": [{"id": n, "name": n} for n in ("no", "010")]}
    )


def pictures(folder):
    return {f"{folder}/{stem}.jpg": None for stem in (*LABELS, "c")}


def labels(folder):
    return {f"{folder}/{stem}.txt": text for stem, text in LABELS.items()}


def xmls(folder, stems=(*LABELS, "c"), **options):
    return {f"{folder}/{stem}.xml": xml(stem, **options) for stem in stems}


YOLO = pictures("valid/images") | labels("valid/labels")
PART = "<part><name>hand</name><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>2</xmax><ymax>2</ymax></bndbox></part>"
EXPORTS = {
    "Roboflow YOLO": YOLO | {"data.yaml": f"train: ../train/images\nval: ../valid/images\nnc: 2\n{NAMES}"},
    "YOLO from Windows": YOLO | {"data.yaml": f"path: C:\\sets\\mine\nval: C:\\sets\\mine\\valid\\images\n{NAMES}"},
    "YOLO from a notebook": YOLO
    | {"cars.yml": f"val: [/content/cars/valid]\ntest:\n{NAMES}", "valid/images/._b.jpg": ""},
    "YOLO polygons": YOLO | {"data.yaml": f"val: valid/images\n{NAMES}", "valid/labels/b.txt": "1 .5 .5 .6 .55 .55 .6"},
    "YOLO poses": YOLO
    | {"data.yaml": f"val: valid/images\nkpt_shape: [1, 2]\n{NAMES}", "valid/labels/b.txt": f"{LABELS['b']} .1 .1"},
    "CVAT Ultralytics": pictures("images/train")
    | labels("labels/train")
    | {
        "data.yaml": "names:\n  1: 010\n  0: no\npath: .\ntrain: train.txt\n",
        "train.txt": "".join(f"data/{name}\n" for name in pictures("images/train")),
    },
    "CVAT YOLO": pictures("obj_train_data")
    | labels("obj_train_data")
    | {"obj.names": "no\n010\n", "obj_train_data/c.txt": ""},
    "Label Studio YOLO": pictures("images")
    | labels("labels")
    | {"classes.txt": "010\nno\n", "notes.json": NOTES, "images/.ipynb_checkpoints/b.jpg": None, "meta.yaml": "a: 1"},
    "LabelImg YOLO": pictures(".") | labels(".") | {"classes.txt": "no\n010\n"},
    "VOC devkit": pictures("JPEGImages")
    | xmls("Annotations", (*LABELS, "c", "other"), extra=PART)
    | {
        f"ImageSets/Main/{name}.txt": text
        for name, text in (("val", "b\na.1\nc\n"), ("train", "other"), ("no_val", "b -1"))
    },
    "CVAT VOC": pictures("JPEGImages") | xmls("Annotations", LABELS) | {"ImageSets/Main/default.txt": "a.1\nb\nc\n"},
    "Roboflow VOC": pictures("valid") | xmls("valid") | xmls("train", ["other"]),
    "Label Studio VOC": pictures("images") | xmls("Annotations", LABELS),
    "VOC in split folders": pictures("images/val") | xmls("labels/val", LABELS) | xmls("labels/train", ["other"]),
    "Roboflow Darknet": pictures("valid") | labels("valid") | {"valid/_darknet.labels": "no\n010", "train/x.jpg": None},
    "LabelImg VOC": pictures(".") | xmls(".", filename="C:\\photos\\renamed.JPG", width=0) | {"classes.txt": "no"},
    "CVAT COCO": pictures("images/default") | {"annotations/instances_default.json": coco("")},
    "Label Studio COCO": pictures("images") | {"result.json": coco("/data/upload/1/")},
    "COCO from Windows": pictures("images") | {"result.json": coco("D:\\sets\\images\\")},
}


def write(folder, files, **saving):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if text is None:
            Image.new("RGB", (200, 100)).save(folder / name)
        else:
            (folder / name).write_text(text, **saving)
    return folder


def objects_of(truth):
    rows = zip(truth.image, truth.label, np.round(truth.xywh, 6).tolist(), strict=True)
    stems = [image.name.rpartition("/")[2].removesuffix(".jpg") for image in truth.images]
    return sorted((stems[image], truth.classes[label], *box) for image, label, box in rows)
