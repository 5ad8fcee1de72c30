"""The gate at the score threshold, on slices, and on data without labels."""

import shutil
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from repositories import AGAINST, commit, detcheck, write

from detcheck.data.video import save_frames
from detcheck.errors import DetcheckError
from detcheck.store.run import read_run

JSON, SAVE = "--detcheck-json=run.json", "--detcheck-save=all"
UNLABELLED = 'data = "../data/val"'
MODEL = """
import numpy as np
from squares import Squares

class Scaled(Squares):
    classes = ("red", "green", "blue")

    def __init__(self, device, scale=1, blind_to=None, blue=0, **options):
        super().__init__(device, ms=0, **options)
        self.scale, self.blind_to, self.blue = scale, blind_to, blue

    def find(self, mask):
        found = super().find(mask)
        found["scores"] = found["scores"] * self.scale
        rows = [] if len(mask) == self.blind_to else [0, 1, *[1] * bool(self.blue)]
        found = {key: values[rows] for key, values in found.items()}
        found["labels"][2:], found["scores"][2:] = 2, self.blue
        return found
"""


@pytest.fixture
def gate(project):
    """Write the suite's lines and the model's options, and run the accuracy test."""
    write(project.root / "scaled.py", MODEL)

    def run(*arguments, lines="", **options):
        project.suite(lines, source="python:scaled:Scaled", **options)
        return project.run(*arguments, only="accuracy")

    return run


@pytest.mark.parametrize("kept", [True, False])
def test_shifted_scores_fail_although_map_holds(gate, project, kept):
    lines = "" if kept else "keep_detections = false"
    gate(SAVE, lines=lines).assert_green("recorded")
    gate(lines=lines, scale=0.999).assert_green("pass")
    gate(JSON, lines=lines, scale=0.6).assert_red("regressed", "F1 at a score of 0.78", "a threshold of 0.48")
    assert project.regressed_in() == ["F1"]


def test_lost_objects_are_counted_listed_and_pictured(gate):
    gate(SAVE)
    gate(JSON, scale=0.9).assert_red("regressed", "No longer found: 5 objects, most of them in 0.png (1 green)")
    (result,) = read_run(Path("run.json")).results
    assert (result.operating.lost, result.operating.lost_objects[0][:2]) == (5, ("0.png", "green"))
    assert "lost" in {picture.kind for picture in result.pictures}


def test_a_baseline_of_the_first_release_gains_the_check(gate, project):
    shutil.copytree(Path(__file__).parents[1] / "store/squares-version-1", project.root, dirs_exist_ok=True)
    gate(blue=0.95).assert_green("pass")  # it did not store the boxes of classes that the data lacks
    gate(scale=0.6).assert_red("regressed", "F1 at a score of")


def test_confident_boxes_of_a_class_that_the_data_lacks_fail(gate):
    gate(SAVE, blue=0.1)
    gate(blue=0.2).assert_green("pass")
    gate(blue=0.95).assert_red("regressed", "of classes that the data lacks rose from 0 to 5")


@pytest.mark.parametrize("reference", [(), (AGAINST,)], ids=["stored", "revision"])
def test_each_side_is_held_at_its_own_deployed_threshold(gate, project, reference):
    gate(SAVE, lines="deploy_threshold = 0.7")
    commit(project.root)
    gate(*reference, lines="deploy_threshold = 0.35", scale=0.5).assert_green("pass")
    gate(*reference, lines="deploy_threshold = 0.85").assert_red("regressed", "Recall at a score of 0.7, now 0.85,")
    table = "deploy_threshold = { default = 0.5, green = 0.85 }"
    gate(*reference, lines=table).assert_red("regressed", "Recall of green", "fell from 100.00 to 0.00")


def test_accept_records_a_threshold_that_was_added(gate):
    gate(SAVE)
    gate(JSON, lines="deploy_threshold = 0.7").assert_green("pass")
    detcheck("accept", "run.json")
    gate(lines="deploy_threshold = 0.85").assert_red("regressed", "at a score of 0.7, now 0.85")


def test_a_threshold_for_an_unknown_class_is_an_error(gate):
    gate(SAVE, lines="deploy_threshold = { gren = 0.5 }").assert_red("error", "names 'gren'")


def test_a_variant_is_held_at_the_threshold_too(gate):
    run = gate(SAVE, "-k", "small", lines='[models.small]\nparent = "squares"', scale=0.6)
    run.assert_red("regressed", "Against its parent squares, F1")


@pytest.mark.parametrize("selector", ['"0.*"', "{ camera = 7 }", '{ field = "camera", value = [7, 8] }'])
def test_a_slice_fails_while_the_whole_holds_even_if_the_change_drops_it(gate, project, selector):
    project.edit_annotations(lambda coco: coco["images"][0].update(camera=7))
    loose = "max_map_drop = 30\n"
    gate(SAVE, lines=f"{loose}slices.night = {selector}")
    commit(project.root)
    gate(lines=loose, blind_to=48).assert_green("pass")
    gate(lines=f"{loose}slices.night = {selector}", blind_to=48).assert_red("regressed", "On the slice `night`")
    gate(AGAINST, lines=loose, blind_to=48).assert_red("regressed", "On the slice `night`")


def test_a_slice_that_matches_nothing_or_cannot_be_compared_is_not_green(gate, project):
    gate(SAVE, lines='slices.night = "night/*"').assert_red("error", "'night' matches none of the 5 images")
    gate(SAVE)
    next(project.baselines.glob("*/*.npz")).unlink()
    gate(lines='slices.first = "0.png"').assert_red("not-comparable", "needs the baseline's detections")


def test_a_folder_of_images_is_gated_by_agreement(gate, project):
    gate(lines=UNLABELLED).assert_red("no-baseline")
    outputs = [gate(SAVE, lines=UNLABELLED).output]
    gate(lines=UNLABELLED, scale=0.99).assert_green("pass")
    gate(lines=UNLABELLED, blue=0.9).assert_red("regressed", "New boxes: 5, or 50.0%")
    (run := gate(JSON, lines=UNLABELLED, blind_to=48)).assert_red("regressed", "Boxes lost: 2", "0.png: 2 lost")
    assert project.regressed_in() == ["boxes lost"]
    assert read_run(Path("run.json")).results[0].pictures
    assert detcheck("report", "run.json", "--html", "a.html", "--csv", "a.csv")[0] == 0
    outputs += [run.output, detcheck("report", "run.json")[1], detcheck("accept", "run.json")[1]]
    assert not [line for output in outputs for line in output.splitlines() if "mAP" in line]
    gate(lines=UNLABELLED, blind_to=48).assert_green("pass")
    shutil.copy(project.data / "val/1.png", project.data / "val/later.png")
    gate(lines=UNLABELLED, blind_to=48).assert_green("pass")


def test_without_labels_a_revision_and_a_parent_serve_as_references(gate, project):
    gate(SAVE, lines=UNLABELLED)
    commit(project.root)
    gate(AGAINST, lines=UNLABELLED).assert_green("pass")
    gate(AGAINST, JSON, lines=UNLABELLED, shift=3).assert_red("regressed", "Boxes moved")
    detcheck("accept", "run.json", "--reason", "wider boxes")
    gate(AGAINST, lines=UNLABELLED, shift=3).assert_green("accepted")
    variant = f'{UNLABELLED}\n[models.small]\nparent = "squares"'
    gate(SAVE, "-k", "small", lines=variant, scale=0.2).assert_red("error", "finds only 0 boxes")
    gate(SAVE, "-k", "small", lines=variant, blind_to=48).assert_red(
        "regressed", "Against its parent squares, boxes lost"
    )


def test_dropping_the_labels_hides_no_loss(gate, project):
    gate(SAVE)
    commit(project.root)
    gate(lines=UNLABELLED).assert_red("not-comparable")
    gate(AGAINST, lines=f"{UNLABELLED}\nmax_boxes_lost = 1", shift=1).assert_red("regressed", "revision's own data")


def test_labels_that_were_not_understood_do_not_make_the_data_unlabelled(gate, project):
    write(project.data / "val/0.txt", "0 .5 .5 .1 .1")
    gate(SAVE, lines=UNLABELLED).assert_red("error", "0.txt seems to hold labels")


def film(path, frames, codec="libx264", rotation=0):
    """Two squares on a background whose blue level counts the frames."""
    av = pytest.importorskip("av")
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate=25, width=64, height=48, pix_fmt="yuv420p", options={"g": "10"})
        if rotation:
            stream.set_display_rotation(rotation)
        for number in range(frames):
            pixels = np.zeros((48, 64, 3), np.uint8)
            pixels[..., 2], pixels[8:24, 8:24, 0], pixels[24:40, 32:48, 1] = number % 20 * 12, 255, 255
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels)))
        container.mux(stream.encode())
    return path


@pytest.mark.parametrize(
    ("name", "codec"), [("a.mp4", "libx264"), ("a.mkv", "libx264"), ("a.avi", "ffv1"), ("a.ts", "libx264")]
)
def test_frames_are_taken_evenly(tmp_path, name, codec):
    frames, total = save_frames(film(tmp_path / name, 95, codec), 4, tmp_path)
    assert (total, [frame.number for frame in frames]) == (95, [11, 35, 59, 83])
    blues = [np.asarray(Image.open(frame.file))[2, 60, 2] for frame in frames]
    assert blues == pytest.approx([frame.number % 20 * 12 for frame in frames], abs=5)


def test_a_video_that_is_marked_as_turned_gives_upright_frames(tmp_path):
    (frame,), _ = save_frames(film(tmp_path / "a.mp4", 1, rotation=90), 1, tmp_path)
    pixels = np.asarray(Image.open(frame.file))
    assert pixels.shape == (64, 48, 3)
    assert pixels[48, 16, 0] > 200  # turned anticlockwise, the red square is at the bottom left


def test_a_longer_video_needs_no_more_memory(tmp_path):
    peaks = []
    for frames in (100, 100, 3000):
        path = film(tmp_path / f"{frames}.mp4", frames)
        tracemalloc.start()
        save_frames(path, 50, tmp_path)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 30 * 64 * 48 * 3  # a hundredth of its frames


def test_a_file_that_is_no_video_is_named(tmp_path):
    pytest.importorskip("av")
    write(path := tmp_path / "a.mp4", "not a video")
    with pytest.raises(DetcheckError, match=r"a\.mp4"):
        save_frames(path, 4, tmp_path)


def test_a_video_is_timed_and_gated(project):
    film(project.root / "drive.mp4", 40)
    lines = 'data = "../drive.mp4"\nimages = 8\nmax_slowdown = 0.3'
    project.suite(lines)
    project.run(SAVE).assert_green("recorded")
    project.run().assert_green("pass")
    project.suite(lines, fault="no green")
    project.run(only="accuracy").assert_red("regressed", "Boxes lost: 8", "frame-000002")
