"""One data set, as each labelling tool exports it."""

import json

import numpy as np
import pytest
from PIL import ExifTags, Image

from detcheck.data.dataset import open_dataset
from detcheck.data.formats import read_annotations
from detcheck.data.images import decode
from detcheck.errors import DetcheckError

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


@pytest.mark.parametrize("saving", [{}, {"encoding": "utf-8-sig", "newline": "\r\n"}, {"encoding": "utf-16"}], ids=str)
@pytest.mark.parametrize("tool", EXPORTS)
def test_every_export_holds_the_same_objects_and_images(tmp_path, tool, saving):
    dataset = open_dataset(write(tmp_path / "my sét [1]", EXPORTS[tool], **saving))
    assert objects_of(dataset.truth) == sorted(OBJECTS)
    assert [decode(file).shape for file in dataset.files] == [(100, 200, 3)] * 3


def test_roboflows_path_does_not_reach_another_data_set_beside_it(tmp_path):
    write(tmp_path, YOLO | {"valid/labels/b.txt": ""})
    export = write(tmp_path / "export", YOLO | {"data.yaml": f"val: ../valid/images\n{NAMES}roboflow:\n  version: 1"})
    assert objects_of(open_dataset(export / "data.yaml").truth) == sorted(OBJECTS)


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tiff"])
def test_yolo_boxes_are_fractions_of_the_upright_image(tmp_path, suffix):
    write(tmp_path, {"classes.txt": "no\n010", "b.txt": LABELS["b"]})
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 8
    Image.new("RGB", (100, 200)).save(tmp_path / f"b.{suffix}", exif=exif)
    dataset = open_dataset(tmp_path)
    assert dataset.truth.xywh[0] == pytest.approx([100, 50, 20, 10])
    assert decode(dataset.files[0]).shape == (100, 200, 3)


def test_voc_marks_difficult_objects(tmp_path):
    files = xmls(".", ["a.1"], extra="<difficult>Unspecified</difficult>") | xmls(
        ".", ["b"], extra="<difficult>1</difficult>"
    )
    assert read_annotations(write(tmp_path, files)).truth.difficult.tolist() == [False, False, True]


@pytest.mark.parametrize(
    ("tool", "name", "text", "cause"),
    [
        ("Roboflow YOLO", "valid/labels/b.txt", "\n2 .5 .5 .1 .1", r"b.txt, line 2: there is no class 2"),
        ("Roboflow YOLO", "valid/labels/b.txt", "1 110 55 20 10", "b.txt, line 1: the coordinates are not fractions"),
        ("Roboflow YOLO", "valid/labels/b.txt", "1 0,5 0,5 0,1 0,1", "b.txt, line 1.* decimal points"),
        ("Roboflow YOLO", "valid/labels/b.txt", "1 .5 .5 .1 .1 .9", "b.txt, line 1 has 6 values"),
        ("Roboflow YOLO", "valid/labels/b.txt", "1 .5 nan .1 .1", "b.txt, line 1 holds NaN"),
        ("Roboflow YOLO", "valid/images/b.png", None, "b.txt fits both b.jpg and b.png"),
        ("Roboflow YOLO", "valid/images/c.jpg", "version https://git-lfs", "Cannot decode the image .*c.jpg"),
        ("Roboflow YOLO", "data.yaml", f"val: valid/images\nnc: 3\n{NAMES}", "`nc` does not match"),
        ("Roboflow YOLO", "data.yaml", "val: valid/images", "`names`"),
        ("Roboflow YOLO", "data.yaml", "val: [", "data.yaml is not valid YAML"),
        ("Roboflow YOLO", "data.yaml", NAMES, "names no split"),
        ("Label Studio YOLO", "data.yaml", f"val: ../valid/images\n{NAMES}", "'../valid/images' does not exist"),
        ("CVAT VOC", "ImageSets/Main/default.txt", "b\nlost", "default.txt lists 'lost'"),
        ("CVAT VOC", "Annotations/b.xml", xml("b")[:-3], "b.xml is not valid XML"),
        ("CVAT VOC", "Annotations/b.xml", "<annotations/>", "b.xml is not a Pascal VOC file"),
        ("CVAT VOC", "Annotations/b.xml", xml("b").replace("xmax", "x"), "b.xml, object 1 has no <bndbox/xmax>"),
        ("CVAT VOC", "Annotations/b.xml", xml("b").replace(">120<", ">90<"), "b.xml, object 1 has a negative width"),
        ("CVAT VOC", "Annotations/b.xml", xml("b", width=10**7), "past the limit of 150 megapixels"),
        ("Label Studio VOC", "Annotations/lost.xml", xml("lost"), "lost.jpg is missing"),
    ],
)
def test_bad_input_is_named_by_file_and_record(tmp_path, tool, name, text, cause):
    with pytest.raises(DetcheckError, match=cause):
        open_dataset(write(tmp_path, EXPORTS[tool] | {name: text}))


def test_the_three_real_spellings_of_voc100_hold_the_same_objects(real_data):
    folders = ("coco_format_v1", "coco_format_v2", "pascalvoc_format")
    first, *others = (objects_of(read_annotations(real_data / "exports/voc100" / each).truth) for each in folders)
    assert len(first) == 273
    assert others == [first, first]


def test_real_roboflow_exports_keep_every_object(real_data):
    exports = real_data / "exports"
    assert len(read_annotations(exports / "roboflow_coco").truth.label) == 386
    lines = sum(len(path.read_text().splitlines()) for path in exports.glob("roboflow_yolo/valid/labels/*.txt"))
    dataset = open_dataset(exports / "roboflow_yolo")
    assert (len(dataset.truth.label), len(dataset.files)) == (lines, 5)
