import pytest
from coco_scenes import hard_scenes, oracle, saved, scored

from detcheck.data.coco import read_truth
from detcheck.data.results import read_results
from detcheck.errors import DetcheckError

TRUTH = {
    "images": [{"id": 5, "file_name": "day/0007.jpg", "width": 4, "height": 3}, {"id": "0012", "file_name": "b.jpg"}],
    "categories": [{"id": 0, "name": "Traffic light"}, {"id": 4, "name": "cat"}],
    "annotations": [{"image_id": 5, "category_id": 4, "bbox": [0, 0, 2, 2], "segmentation": [[0, 0, 2, 0, 2, 2]]}],
}


def hit(image, category, **more):
    return {"image_id": image, "category_id": category, "bbox": [0, 0, 2, 2], "score": 0.5} | more


def read(folder, results, truth=TRUTH, masks=False):
    objects = read_truth(saved(folder, "truth.json", truth), masks)
    return read_results(saved(folder, "found.json", results), objects).joined()


def wrapped(names, *found):
    images = [{"id": number, "file_name": name} for number, name in enumerate(names)]
    categories = [{"id": 0, "name": "cat"}, {"id": 1, "name": "traffic_light"}, {"id": 4, "name": "elk"}]
    return {"images": images, "categories": categories, "annotations": found}


@pytest.mark.parametrize(
    "results",
    [
        [hit(5, 4), hit("0012", 0)],
        [hit("5", "4", score="0.5"), hit(12.0, 0.0)],
        [hit("0007.jpg", "cat"), hit("b", "traffic light")],
        [hit(7, 4, file_name="0007.jpg"), hit(5, 0, file_name="b.jpg")],
        {"annotations": [hit(5, 4), hit(12, 0)]},
        wrapped(["C:\\images\\b.png", "0007.jpg", "unused.jpg"], hit(1, 0), hit(1, 4), hit(0, 1)),
    ],
)
def test_detections_meet_their_images_and_classes_however_those_are_written(tmp_path, results):
    found = read(tmp_path, results)
    assert (found.image.tolist(), found.label.tolist(), found.score.tolist()) == ([0, 1], [1, 0], [0.5, 0.5])


@pytest.mark.parametrize(
    ("results", "cause"),
    [
        ([hit(5, 4), hit(7, 4)], r"found.json: detection \[1\] is on image 7, which the annotations do not list"),
        (wrapped(["c.jpg"], hit(0, 0)), r"detection \[0\] is on image 'c.jpg', which the annotations do not list"),
        (wrapped(["b.jpg"], hit(5, 0)), r"detection \[0\] is on image 5, which it does not list"),
        (wrapped(["b.jpg"]) | {"images": [{"id": 1}, {"id": "1"}]}, r"images\[0\] and images\[1\] both have the id"),
        (wrapped(["day/0007.jpg", "night/0007.jpg"], hit(0, 0), hit(1, 0)), "both that and 'day/0007.jpg' fit only"),
        ([hit(5, 4), hit(5, 4, bbox=None)], r"detection \[1\] has no bbox"),
        ([hit(5, 4)] * 100_001, "image 5 has 100,001 detections, past the limit of 100,000"),
    ],
    ids=range(7),
)
def test_ambiguous_detections_are_refused(tmp_path, results, cause):
    with pytest.raises(DetcheckError, match=cause):
        read(tmp_path, results)


def test_ultralytics_results_count_the_classes_from_one(tmp_path):
    truth = TRUTH | {"categories": [{"id": 0, "name": "cat"}, {"id": 1, "name": "dog"}]}
    truth["annotations"] = [hit(5, 0)]
    assert read(tmp_path, [hit(7, 1, file_name="0007.jpg")], truth).label.tolist() == [0]
    assert read(tmp_path, [hit(5, 1)], truth).label.tolist() == [1]


def test_only_a_detection_without_a_box_gets_its_masks(tmp_path):
    found = read(tmp_path, [hit(5, 4), hit(5, 4, bbox=[], segmentation={"size": [3, 4], "counts": [3, 3, 6]})])
    assert found.xywh.tolist() == [[0, 0, 2, 2], [1, 0, 1, 3]]


def test_a_name_that_fits_two_images_is_refused(tmp_path):
    truth = TRUTH | {"images": [*TRUTH["images"], {"id": 6, "file_name": "night/0007.jpg"}]}
    assert read(tmp_path, [hit("night/0007.jpg", 4)], truth).image.tolist() == [1]
    with pytest.raises(DetcheckError, match=r"fits day/0007\.jpg and night/0007\.jpg"):
        read(tmp_path, [hit("0007.jpg", 4)], truth)


@pytest.mark.parametrize(
    ("segmentation", "cause"),
    [
        (None, "has no segmentation"),
        ([[0, 0, 1e12, 0, 1, 1]], "polygon that is not pairs of coordinates near the image"),
        ([[0, 0, 1, 0, 1, 1, 1]], "polygon that is not pairs"),
        ({"size": [4, 3], "counts": [12]}, "mask of 3x4, but the image is 4x3"),
        ({"size": [3, 4], "counts": [5, 5]}, "do not add up"),
        ({"size": [3, 4], "counts": [13, -1]}, "do not add up"),
        ({"size": [3, 4], "counts": "55"}, "do not add up"),
        ({"size": [3, 4], "counts": "57o"}, "do not add up"),
        ({"size": [3, 4], "counts": "é"}, "do not add up"),
    ],
)
def test_a_damaged_mask_is_refused_before_pycocotools_sees_it(tmp_path, segmentation, cause):
    with pytest.raises(DetcheckError, match=rf"detection \[0\] on image 5 .*{cause}"):
        read(tmp_path, [hit(5, 4, segmentation=segmentation)], masks=True)


def test_masks_without_boxes_can_be_scored_as_boxes(tmp_path):
    truth, results = hard_scenes(1, masks=True)
    assert "bbox" not in results[0]
    assert list(scored(tmp_path, truth, results).scores.summary.values()) == pytest.approx(oracle(truth, results))


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "huge.json").open("wb") as file:
        file.truncate(3 * 2**30)
    with pytest.raises(DetcheckError, match=r"huge\.json holds 3\.0 GiB, past the limit of 2 GiB"):
        read_truth(tmp_path / "huge.json")
