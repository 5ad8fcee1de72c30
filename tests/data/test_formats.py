"""The readers, on what each labelling tool exports."""

import pytest
from exports import EXPORTS, LABELS, NAMES, OBJECTS, YOLO, objects_of, write, xml, xmls
from PIL import ExifTags, Image

from detcheck.data.dataset import open_dataset
from detcheck.data.formats import read_annotations
from detcheck.data.images import decode
from detcheck.errors import DetcheckError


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
        ("Roboflow YOLO", "valid/images/c.jpg", "not a picture", "Cannot decode the image .*c.jpg"),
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
