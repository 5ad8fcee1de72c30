import json
import shutil

import pytest

from detcheck.data.dataset import SAMPLE, open_dataset
from detcheck.errors import DetcheckError


def rewrite(folder, edit, encoding="utf-8"):
    path = folder / "annotations" / "instances_val.json"
    coco = json.loads(path.read_text())
    edit(coco)
    path.write_text(json.dumps(coco, indent=3), encoding=encoding)


def ids_as_text(coco):
    for annotation in coco["annotations"]:
        annotation["image_id"] = str(annotation["image_id"])


@pytest.mark.parametrize(
    ("edit", "encoding"),
    [
        (lambda coco: None, "utf-8-sig"),
        (lambda coco: None, "utf-16"),
        (lambda coco: [coco[key].reverse() for key in coco], "utf-8"),
        (lambda coco: [each.update(area=400, iscrowd=0, id=None) for each in coco["annotations"]], "utf-8"),
        (lambda coco: [each.update(file_name=f".\\{each['file_name']}") for each in coco["images"]], "utf-8"),
        (
            lambda coco: [each.update(iscrowd=0.0, image_id=each["image_id"] * 1.0) for each in coco["annotations"]],
            "ascii",
        ),
        (ids_as_text, "utf-8"),
    ],
)
def test_another_spelling_of_the_same_data_has_the_same_identity(squares, edit, encoding):
    before = open_dataset(squares)
    rewrite(squares, edit, encoding)
    after = open_dataset(squares)
    assert (after.annotation_digests, after.image_digests) == (before.annotation_digests, before.image_digests)


@pytest.mark.parametrize(
    ("annotations", "images"),
    [
        ("annotations/instances_val2017.json", "val2017"),
        ("annotations/instances_val2017.json", "images/val2017"),
        ("annotations/instances_default.json", "images"),
        ("valid/_annotations.coco.json", "valid"),
        ("result.json", "images"),
    ],
)
def test_the_usual_layouts_open_by_folder_and_by_file(squares, tmp_path, annotations, images):
    folder = tmp_path / "export"
    shutil.copytree(squares / "val", folder / images)
    (folder / annotations).parent.mkdir(exist_ok=True)
    shutil.copy(squares / "annotations" / "instances_val.json", folder / annotations)
    assert open_dataset(folder).files == open_dataset(folder / annotations).files
    assert open_dataset(folder).image_digests == open_dataset(squares).image_digests


def test_the_validation_split_is_the_default_and_others_are_asked_for(squares):
    (squares / "annotations" / "instances_train.json").write_text("not read")
    assert len(open_dataset(squares).files) == 5
    with pytest.raises(DetcheckError, match=r"no split 'test'\. Set `split` to one of: train, val"):
        open_dataset(squares, "test")
    (squares / "annotations" / "instances_val2.json").write_text("not read")
    with pytest.raises(DetcheckError, match="several splits"):
        open_dataset(squares)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda coco: coco["images"][1].update(id=0), r"images\[0\] and images\[1\] both have the id 0"),
        (lambda coco: coco["annotations"][3].update(id="1"), r"annotations\[1\] and annotations\[3\] both"),
        (lambda coco: coco["annotations"][2].update(image_id=9), r"annotations\[2\] refers to image 9"),
        (lambda coco: coco["annotations"][2].update(category_id=9), "category 9"),
        (lambda coco: coco["annotations"][2].update(bbox=[0, 0, -1, 1]), "negative"),
        (lambda coco: coco["annotations"].clear(), "no objects"),
        (lambda coco: coco.pop("categories"), "categories"),
    ],
)
def test_ambiguous_annotations_are_refused(squares, edit, cause):
    rewrite(squares, edit)
    with pytest.raises(DetcheckError, match=cause):
        open_dataset(squares)


def test_the_sample_is_small_and_fills_a_batch_of_32():
    assert sum(path.stat().st_size for path in SAMPLE.rglob("*")) <= 3_000_000
    assert len(open_dataset(SAMPLE).files) >= 32
