"""Ordinary files that are easy to misread: each gives the right objects, or is refused by file and line."""

import json
import math
import shutil
import unicodedata

import numpy as np
import pytest
from coco_scenes import COCO_IDS, plain_scenes, saved
from exports import EXPORTS, LABELS, NAMES, OBJECTS, YOLO, coco, labels, objects_of, pictures, write, xml, xmls
from PIL import Image
from repositories import invoke

from detcheck.data import coco_classes
from detcheck.data.dataset import open_dataset
from detcheck.data.formats import read_annotations
from detcheck.data.results import read_results
from detcheck.errors import DetcheckError
from detcheck.metrics.protocols import Coco
from detcheck.metrics.scores import evaluate

CONFIG = {"data.yaml": f"val: valid/images\n{NAMES}"}
POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n"


def truth_of(folder, files):
    return open_dataset(write(folder, files)).truth


def renamed(files, old, new):
    return {new if name == old else name: text for name, text in files.items()}


def score(truth, path):
    return evaluate(truth, read_results(path, truth).joined(), Coco()).scores.mAP


def test_each_shared_example_gives_its_result(real_data):
    cases = json.loads((real_data / "awkward/expected.json").read_text())
    for name, expected in cases.items():
        folder = real_data / "awkward" / name
        result = invoke("eval", folder / expected["truth"], folder / "detections.json", "--json")
        if "mAP" in expected:
            assert json.loads(result.stdout)["mAP"] == pytest.approx(expected["mAP"], abs=1e-9), name
        else:
            assert result.exit_code == 2, name
            assert name in result.output.replace("\n", "")


@pytest.mark.parametrize("kind", ["yolo", "voc"])
def test_a_linked_subfolder_is_read_once(tmp_path, kind):
    images = "valid/images" if kind == "yolo" else "JPEGImages"
    described = labels("valid/labels/night") | CONFIG if kind == "yolo" else xmls("Annotations/night")
    root = write(tmp_path / "set", described)
    (root / images).mkdir(parents=True)
    (root / images / "night").symlink_to(write(tmp_path / "elsewhere", pictures(".")))
    (tmp_path / "elsewhere/loop").symlink_to(root / images)
    dataset = open_dataset(root)
    assert (objects_of(dataset.truth), len(dataset.files)) == (sorted(OBJECTS), 3)


def test_labels_are_found_beside_the_target_of_a_linked_split(tmp_path):
    write(tmp_path / "store", YOLO)
    root = write(tmp_path / "set", {"data.yaml": f"val: pictures\n{NAMES}"})
    (root / "pictures").symlink_to(tmp_path / "store/valid/images")
    assert objects_of(open_dataset(root).truth) == sorted(OBJECTS)


def test_a_link_to_a_folder_that_is_gone_is_refused(tmp_path):
    (write(tmp_path, YOLO | CONFIG) / "valid/images/night").symlink_to("/unmounted/night")
    with pytest.raises(DetcheckError, match="night is a link to /unmounted/night, which does not exist"):
        open_dataset(tmp_path)


@pytest.mark.parametrize(
    "lines",
    [
        "val: ../night/valid/images",
        "val: night/valid/images",
        "val: /mnt/night/valid/images",
        "val: [valid/images, ../valid/images]",
        "train: ../night/train/images\nval: ../night/valid/images",
        "train: train/images\nval: C:\\night\\valid\\images",
        "path: ../night\nval: valid/images",
        "path: valid\nval: valid/images",
        "val: list.txt",
    ],
)
def test_a_missing_split_is_not_replaced_by_another(tmp_path, lines):
    listing = {"list.txt": "valid/images/b.jpg\n../night/valid/images/a.1.jpg"}
    with pytest.raises(DetcheckError, match="does not exist"):
        truth_of(tmp_path, YOLO | listing | {"data.yaml": f"{lines}\n{NAMES}"})


@pytest.mark.parametrize(
    "lines",
    [
        "train: /home/x/cars/train/images\nval: /home/x/cars/valid/images",
        "val: /home/x/mine/valid/images",
        "path: ../datasets/cars\nval: valid/images",
        "path: /home/x/cars\nval: valid/images",
        "val: list.txt",
    ],
)
def test_a_data_set_that_moved_whole_is_read_with_a_note(tmp_path, lines):
    listing = {"list.txt": "\n".join(f"/home/x/cars/{name}" for name in pictures("valid/images"))}
    truth = truth_of(tmp_path / "mine", YOLO | listing | {"data.yaml": f"{lines}\n{NAMES}"})
    assert objects_of(truth) == sorted(OBJECTS)
    assert sum("does not exist, so" in line for line in truth.notes) == 1


@pytest.mark.parametrize("suffix", ["jp2", "gif", "JPG"])
def test_images_of_less_usual_formats_count(tmp_path, suffix):
    truth = truth_of(tmp_path, renamed(YOLO, "valid/images/b.jpg", f"valid/images/b.{suffix}") | CONFIG)
    assert (len(truth.images), len(truth.label)) == (3, 3)


@pytest.mark.parametrize(("tool", "folder"), [("Roboflow YOLO", "valid/images"), ("Label Studio VOC", "images")])
def test_an_image_that_cannot_be_decoded_is_refused_unless_it_has_a_converted_copy(tmp_path, tool, folder):
    assert len(truth_of(tmp_path, EXPORTS[tool] | {f"{folder}/b.HEIC": ""}).images) == 3
    with pytest.raises(DetcheckError, match=r"d\.heic"):
        truth_of(tmp_path, {f"{folder}/d.heic": ""})


@pytest.mark.parametrize("name", ["é.TXT", "É.txt", unicodedata.normalize("NFD", "é.txt")])
@pytest.mark.parametrize("tool", ["Roboflow YOLO", "Label Studio VOC", "CVAT VOC"])
def test_a_label_file_is_found_in_any_letter_case_or_unicode_form(tmp_path, tool, name):
    name = name.replace("txt", "xml").replace("TXT", "XML") if "VOC" in tool else name
    files = {
        path.replace("/b.jpg", "/é.jpg").replace("/b.txt", f"/{name}").replace("/b.xml", f"/{name}"): text
        for path, text in EXPORTS[tool].items()
    }
    if tool == "CVAT VOC":
        files["ImageSets/Main/default.txt"] = "a.1\né\nc"
    truth = truth_of(tmp_path, files)
    assert (len(truth.images), len(truth.label)) == (3, 3)


def test_folders_and_coco_images_are_found_in_any_letter_case(tmp_path):
    files = pictures("Images/val") | labels("Labels/val") | {"data.yaml": f"val: images/val\n{NAMES}"}
    assert objects_of(truth_of(tmp_path / "yolo", files)) == sorted(OBJECTS)
    dataset = open_dataset(write(tmp_path, renamed(EXPORTS["Label Studio COCO"], "images/b.jpg", "images/B.JPG")))
    assert dataset.files[1].path.endswith("B.JPG")


def test_letter_case_tells_images_apart_where_the_disk_does(tmp_path):
    files = YOLO | CONFIG | {"valid/images/B.jpg": None}
    if len(list(write(tmp_path, files).glob("valid/images/*"))) < 4:
        pytest.skip("this disk ignores letter case")
    assert objects_of(open_dataset(tmp_path).truth) == sorted(OBJECTS)


def test_what_is_left_out_is_said(tmp_path):
    files = {"valid/labels/b.txt": f"{LABELS['b']}\n\n1 .550 .55 .1 .1", "valid/labels/lost.txt": LABELS["b"]}
    write(tmp_path, YOLO | CONFIG | files)
    assert objects_of(open_dataset(tmp_path).truth) == sorted(OBJECTS)
    found = saved(tmp_path, "found.json", [{"image_id": "b", "category_id": 1, "bbox": [100, 50, 20, 10], "score": 1}])
    said = invoke("eval", tmp_path / "data.yaml", found).stderr.splitlines()
    assert f"Left out: 1 repeated row, such as {tmp_path}/valid/labels/b.txt, line 3." in said
    assert f"Left out: 1 label file with no image, such as {tmp_path}/valid/labels/lost.txt." in said
    assert f"Scored as empty: 1 image with no label file, such as {tmp_path}/valid/images/c.jpg." in said


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("1 .25 .5 .2 .4 0.91 1", "a score and a track id"),
        ("1 .25 .5 .2 .4 0.91 17", "a score and a track id"),
        ("1 .25 .5 .2 .4 .25 .4 .3 .6", "keypoints"),
        ("1 .7 .6 .1 .1 .71 .62", "keypoints"),
        ("1 .5 .5 .4 .4 .4 .4 1 .6 .6 1", "keypoints"),
        ("1 .5 .5 .4 .4 .4 .4 2 0 0 0 .6 .6 2", "keypoints"),
        ("1 1.4 .5 .2 .4", "wholly outside its image of 200x100"),
        ("1 .5 -.2 .2 .4", "wholly outside"),
    ],
)
def test_a_row_that_is_no_box_in_the_image_is_refused(tmp_path, row, cause):
    with pytest.raises(DetcheckError, match=rf"b\.txt, line 2 .*{cause}"):
        truth_of(tmp_path, YOLO | CONFIG | {"valid/labels/b.txt": f"{LABELS['b']}\n{row}"})


@pytest.mark.parametrize(
    ("row", "setting"),
    [
        ("1 .5 .5 .6 .5 .6 .6 .5 .6", ""),
        ("1 .55 .5 .6 .55 .55 .6 .5 .55", ""),
        ("1 .5 .5 .6 .6 .5 .6", "task: segment"),
    ],
)
def test_oriented_boxes_and_declared_polygons_give_their_enclosing_box(tmp_path, row, setting):
    files = YOLO | {"valid/labels/b.txt": row, "data.yaml": CONFIG["data.yaml"] + setting}
    assert objects_of(truth_of(tmp_path, files)) == sorted(OBJECTS)


def test_a_polygon_is_not_cut_short_to_fit_kpt_shape(tmp_path):
    files = {"valid/labels/b.txt": "1 .5 .5 .6 .55 .55 .6", "data.yaml": CONFIG["data.yaml"] + "kpt_shape: [2, 3]"}
    with pytest.raises(DetcheckError, match="line 1 has 7 values, but `kpt_shape` asks for 11"):
        truth_of(tmp_path, YOLO | files)


def test_an_object_outside_its_image_is_refused_in_every_format(tmp_path):
    voc = EXPORTS["CVAT VOC"] | {"Annotations/b.xml": xml("b", width=90)}
    with pytest.raises(DetcheckError, match=r"b\.xml, object 1 lies wholly outside"):
        truth_of(tmp_path / "voc", voc)
    with pytest.raises(DetcheckError, match=r"annotations\[2\] .* lies wholly outside"):
        truth_of(tmp_path, {"a.json": coco("").replace("[100, 50,", "[200, 50,")})


@pytest.mark.parametrize(
    ("config", "classes"),
    [
        ("val: valid/images\nnc: 2", ("class_0", "class_1")),
        (f"base: &base\n  val: other\n  {NAMES}<<: *base\nval: valid/images", ("no", "010")),
        ("a: &a {0: no}\nb: &b {0: x, 1: 010}\nnames:\n  <<: [*a, *b]\nval: valid/images\ntest: null", ("no", "010")),
    ],
)
def test_classes_may_be_only_counted_or_come_through_a_merge_key(tmp_path, config, classes):
    assert truth_of(tmp_path, YOLO | {"cars.yaml": config}).classes == classes


def test_voc_names_that_differ_only_in_letter_case_are_one_class(tmp_path):
    names = {"a": "Cat", "b": "cat", "c": "cat", "d": "Q", "e": "q", "f": "cat-"}
    truth = read_annotations(
        write(tmp_path, {f"{k}.xml": xml("b", f"{k}.jpg").replace("010", v) for k, v in names.items()})
    ).truth
    assert [truth.classes[label] for label in truth.label] == ["cat", "cat", "cat", "Q", "q", "cat-"]
    assert truth.notes == ("Read as one class: 'Cat' as 'cat'.",)


def test_voc_keeps_empty_images_when_a_file_finds_its_image_by_filename(tmp_path):
    truth = truth_of(tmp_path, renamed(EXPORTS["Label Studio VOC"], "Annotations/b.xml", "Annotations/task7.xml"))
    assert (objects_of(truth), len(truth.images)) == (sorted(OBJECTS), 3)
    with pytest.raises(DetcheckError, match=r"both b and task7 describe the image b\.jpg"):
        truth_of(tmp_path, {"Annotations/b.xml": xml("b")})


def test_of_two_voc_images_with_one_name_the_file_says_which(tmp_path):
    truth = truth_of(tmp_path, EXPORTS["Label Studio VOC"] | {"images/b.png": None})
    assert [image.name for image in truth.images] == ["a.1.jpg", "b.jpg", "c.jpg"]
    assert "b.png" in truth.notes[-1]


def test_a_rotated_box_is_scored_by_the_upright_box_around_it(tmp_path):
    side = 30 / math.sqrt(2)
    attributes = "<attributes><attribute><name>rotation</name><value>135.0</value></attribute></attributes>"
    data = json.loads(coco(""))
    data["annotations"][2]["attributes"] = {"occluded": False, "rotation": 135.0}
    for path in (write(tmp_path / "voc", xmls(".", ["b"], extra=attributes)), saved(tmp_path, "a.json", data)):
        assert read_annotations(path).truth.xywh[-1] == pytest.approx([110 - side / 2, 55 - side / 2, side, side])


def test_cvats_brush_masks_are_objects_and_cocos_crowds_are_not(tmp_path):
    data, brush = json.loads(coco("")), {"iscrowd": 1, "segmentation": {"size": [100, 200], "counts": [9, 19_991]}}
    data["annotations"][0] |= brush | {"attributes": {"occluded": False}}
    data["annotations"][1] |= brush
    data["annotations"][2] |= brush | {"attributes": {"occluded": False, "is_crowd": True}}
    assert read_annotations(saved(tmp_path, "a.json", data)).truth.crowd.tolist() == [False, True, True]


def test_crowdhumans_tags_may_have_capitals_but_not_be_unknown(tmp_path):
    def tagged(*tags):
        boxes = [{"tag": tag, "fbox": [0, 0, 5, 5]} for tag in tags]
        return read_annotations(saved(tmp_path, "annotation_val.odgt", {"ID": "a", "gtboxes": boxes})).truth

    assert tagged("Person", "person", "Mask").crowd.tolist() == [False, False, True]
    with pytest.raises(DetcheckError, match="has the tag 'persn'"):
        tagged("person", "persn")


def test_categories_may_be_repeated_but_not_contradicted(tmp_path):
    data = json.loads(coco(""))
    data["categories"] *= 3
    assert objects_of(read_annotations(saved(tmp_path, "a.json", data)).truth) == sorted(OBJECTS)
    data["categories"].append({"id": "no", "name": "yes"})
    with pytest.raises(DetcheckError, match=r"categories\[0\] and categories\[6\] both have the id"):
        read_annotations(saved(tmp_path, "a.json", data))


@pytest.mark.parametrize(
    ("tool", "name"),
    [
        ("Roboflow YOLO", "valid/images/b.jpg"),
        ("Roboflow YOLO", "valid/labels/b.txt"),
        ("CVAT VOC", "Annotations/b.xml"),
        ("Label Studio COCO", "result.json"),
        ("Label Studio COCO", "images/b.jpg"),
    ],
)
def test_a_git_lfs_pointer_is_named(tmp_path, tool, name):
    with pytest.raises(DetcheckError, match=f"{name} is a Git LFS pointer"):
        open_dataset(write(tmp_path, EXPORTS[tool] | {name: POINTER})).content_digests(range(3))


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"b.xml": "<annotation>" + "<object></object>" * 100_001 + "<never closed"}, "100,001 objects"),
        (YOLO | CONFIG | {"valid/labels/b.txt": "not numbers\n" * 100_001}, "100,001 rows"),
    ],
    ids=["voc", "yolo"],
)
def test_a_file_with_too_many_objects_is_refused_before_it_is_parsed(tmp_path, files, cause):
    with pytest.raises(DetcheckError, match=f"{cause}, past the limit"):
        truth_of(tmp_path, files)


@pytest.fixture
def eighty_classes(tmp_path):
    """YOLO data of COCO's classes, the same as a COCO file, and perfect detections that count classes from 0."""
    truth, _ = plain_scenes(images=40)
    found, files = [], {"data.yaml": f"val: images\nnames: {json.dumps(coco_classes.NAMES)}"}
    (tmp_path / "images").mkdir()
    for image in truth["images"]:
        size = np.array([image["width"], image["height"]])
        Image.new("1", tuple(size)).save(tmp_path / "images" / image["file_name"])
        own = [each for each in truth["annotations"] if each["image_id"] == image["id"]]
        rows = []
        for each in own:
            number, box = COCO_IDS.index(each["category_id"]), np.reshape(each["bbox"], (2, 2)) / size
            rows.append(" ".join(map(str, [number, *(box[0] + box[1] / 2), *box[1]])))
            found.append(each | {"category_id": number, "score": 0.9, "file_name": image["file_name"]})
        files[f"labels/{image['id']}.txt"] = "\n".join(rows)
        files[f"predict/labels/{image['id']}.txt"] = "".join(f"{row} 0.9\n" for row in rows)
    write(tmp_path, files)
    return tmp_path / "data.yaml", saved(tmp_path, "coco.json", truth), found


def numbered(found, ids):
    return [each | {"category_id": ids[each["category_id"]]} for each in found]


@pytest.mark.parametrize("ids", [COCO_IDS, range(1, 81)], ids=["coco.yaml", "any other yaml"])
def test_ultralytics_numberings_are_read_against_yolo_and_coco_data(tmp_path, eighty_classes, ids):
    *truths, found = eighty_classes
    results = saved(tmp_path, "predictions.json", numbered(found, ids))
    assert [score(read_annotations(path).truth, results) for path in truths] == pytest.approx([1, 1])


@pytest.mark.parametrize("file_names", [True, False])
def test_diff_sees_the_loss_of_the_last_ten_of_cocos_ids(tmp_path, eighty_classes, file_names):
    config, _, found = eighty_classes
    before = numbered([each | {"file_name": each["file_name"] if file_names else None} for each in found], COCO_IDS)
    after = [each for each in before if each["category_id"] < 80]
    paths = saved(tmp_path, "before.json", before), saved(tmp_path, "after.json", after)
    assert [score(read_annotations(config).truth, path) for path in paths] == pytest.approx([1, 70 / 80])
    assert invoke("diff", config, *paths).exit_code == 1


def test_ultralytics_counts_from_1_although_class_0_has_no_objects(tmp_path):
    truth = truth_of(tmp_path, YOLO | CONFIG | {"valid/labels/a.1.txt": ""})
    found = [{"image_id": "b", "file_name": "b.jpg", "category_id": 2, "bbox": [100, 50, 20, 10], "score": 0.5}]
    assert score(truth, saved(tmp_path, "predictions.json", found)) == 1


@pytest.mark.parametrize(("parent", "number"), [(True, 1), (False, 2)])
def test_an_empty_first_category_may_or_may_not_be_roboflows_parent(tmp_path, parent, number):
    data, _ = plain_scenes([1, 2], images=1)
    data["categories"].append({"id": 0, "name": "all" if parent else "rare"})
    found = [each | {"score": 1, "file_name": "1.jpg"} for each in data["annotations"]]
    results = saved(tmp_path, "predictions.json", numbered(found, {1: number, 2: number + 1}))
    assert score(read_annotations(saved(tmp_path, "a.json", data)).truth, results) == 1


def test_a_save_txt_folder_is_read_against_yolo_and_coco_data(tmp_path, eighty_classes):
    for path in eighty_classes[:2]:
        assert json.loads(invoke("eval", path, tmp_path / "predict", "--json").stdout)["mAP"] == pytest.approx(1)


@pytest.mark.parametrize(
    ("row", "setting"),
    [
        ("1 .55 .55 .1 .1 0.75", ""),
        ("1 .55 .55 .1 .1 0.75 12", ""),
        ("1 .5 .5 .6 .5 .6 .6 .5 .6 0.75", ""),
        ("1 .5 .5 .6 .5 .6 .6 .5 .6 0.75 3", ""),
        ("1 .55 .55 .1 .1 .52 .52 .98 0.75", "kpt_shape: [1, 3]"),
    ],
    ids=["box", "tracked", "polygon", "tracked polygon", "pose"],
)
def test_each_kind_of_save_txt_row_gives_its_box_and_score(tmp_path, row, setting):
    write(tmp_path, YOLO | {"data.yaml": CONFIG["data.yaml"] + setting, "found/night_b.txt": row})
    for folder in ("images", "labels"):
        shutil.copytree(tmp_path / "valid" / folder, tmp_path / "valid" / folder / "night", ignore=lambda *_: ["night"])
    truth = open_dataset(tmp_path).truth
    found = read_results(tmp_path / "found", truth).joined()
    assert (truth.images[found.image[0]].name, *found.label, *found.score) == ("night/b.jpg", 1, 0.75)
    assert found.xywh[0] == pytest.approx([100, 50, 20, 10])


@pytest.mark.parametrize(
    ("name", "row", "cause"),
    [
        ("b.txt", LABELS["b"], "line 1 does not end in a score. Run Ultralytics with save_conf=True"),
        ("b.txt", f"{LABELS['b']} 7", "save_conf=True"),
        ("b.txt", "1 .7 .6 .1 .1 .71 .62 .9", "seems to hold keypoints"),
        ("b.txt", "1 .3 .3 .2 .2 .25 .25 .98 .35 .35 .91 .9", "seems to hold keypoints"),
        ("b.txt", f"{LABELS['b']} .5\n" * 2, "holds all its rows twice"),
        ("other.txt", f"{LABELS['b']} .5", "fits no image"),
        ("b.jpg", "", "holds no .txt files"),
    ],
)
def test_a_save_txt_folder_that_cannot_be_scored_is_refused(tmp_path, name, row, cause):
    truth = truth_of(tmp_path, YOLO | CONFIG | {f"found/{name}": row})
    with pytest.raises(DetcheckError, match=cause):
        read_results(tmp_path / "found", truth)


@pytest.mark.parametrize("first_id", [0, 1])
def test_diff_reads_both_files_alike_so_that_shifted_labels_fail(tmp_path, first_id):
    data, _ = plain_scenes([1, 2], images=3)
    data["categories"] += [{"id": 0, "name": "all"}][first_id:]
    found = [each | {"score": 1, "file_name": f"{each['image_id']}.jpg"} for each in data["annotations"]]
    files = saved(tmp_path, "before.json", found), saved(tmp_path, "after.json", numbered(found, {1: 2, 2: 3}))
    assert invoke("diff", saved(tmp_path, "a.json", data), *files).exit_code != 0


@pytest.mark.parametrize("numbers", [(1, 3, 4), (1, 2, 3)], ids=["by id", "from 1"])
def test_results_with_file_names_may_count_classes_whose_ids_have_gaps(tmp_path, numbers):
    data, _ = plain_scenes([1, 3, 4], images=3)
    found = [each | {"score": 1, "file_name": f"{each['image_id']}.jpg"} for each in data["annotations"]]
    results = saved(tmp_path, "predictions.json", numbered(found, dict(zip((1, 3, 4), numbers, strict=True))))
    assert score(read_annotations(saved(tmp_path, "a.json", data)).truth, results) == 1


def test_a_roboflow_export_does_not_replace_another_split_either(tmp_path):
    config = {"data.yaml": f"train: ../train/images\nval: ../night/valid/images\n{NAMES}roboflow: {{version: 1}}"}
    with pytest.raises(DetcheckError, match="does not exist"):
        truth_of(tmp_path / "day", YOLO | config)
    write(tmp_path / "night", YOLO | {"valid/labels/b.txt": ""})
    assert len(open_dataset(tmp_path / "day").truth.label) == 2


def test_harmless_neighbours_of_refused_files_are_read(tmp_path):
    listing = {"list.txt": "\n".join(f"data/custom/{name}" for name in pictures("valid/images"))}
    write(tmp_path, YOLO | listing | CONFIG | {"valid/images/originals/b.heic": ""})
    (tmp_path / "valid/images/notes.md").symlink_to("gone.md")
    for config in (CONFIG, {"data.yaml": f"val: list.txt\n{NAMES}"}):
        assert objects_of(truth_of(tmp_path, config)) == sorted(OBJECTS)
    data = json.loads(coco(""))
    data["annotations"][0]["attributes"] = {"rotation": "upright"}
    assert objects_of(read_annotations(saved(tmp_path, "a.json", data)).truth) == sorted(OBJECTS)
