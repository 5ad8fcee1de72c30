import re

import numpy as np
import pytest

from detcheck.data.columns import Detections, ImageRecord, Truth
from detcheck.diagnose.accuracy import Scored
from detcheck.metrics.protocols import Coco
from detcheck.metrics.scores import evaluate
from detcheck.report.published import published_ap, unlike_published
from detcheck.suite import Settings


def perfect_run(images, objects):
    image, label = np.arange(objects) % images, np.arange(objects) % 80
    xywh = np.column_stack([np.arange(objects) // images * 20.0, np.zeros(objects), np.full((objects, 2), 10)])
    records, flags = tuple(ImageRecord(each, "", None) for each in range(images)), np.zeros(objects, bool)
    truth = Truth(
        records, tuple(map(str, range(80))), tuple(range(80)), image, label, xywh, xywh[:, 2] ** 2, flags, flags
    )
    return Scored(None, evaluate(truth, Detections(image, label, xywh, np.ones(objects)), Coco()))


@pytest.mark.parametrize(
    ("size", "stated", "flagged"),
    [((5000, 36_781), 99.4, True), ((5000, 36_781), 99.6, False), ((130, 1099), 42, False)],
)
def test_a_difference_is_flagged_only_on_all_of_val2017(size, stated, flagged):
    settings = Settings(source="hf:x", input_size=320)
    found = unlike_published(published_ap(settings, {"boxes": stated}), perfect_run(*size), settings)
    sentence = "Its boxes score 100.00 on val2017, but 99.40 is published. The suite sets `input_size`."
    assert found == ({"boxes": sentence} if flagged else {})


def test_the_published_ap_stands_beside_the_measured_one(recorded):
    recorded.suite("published_map = 42")
    assert re.search(r"published +mAP.*\n.*\nsquares-b2-cpu +42.00 +100.00", recorded.run(only="accuracy").output)


def test_an_untrained_model_is_marked_in_every_table(project):
    project.suite('weights = "none"\n[models.variant]\nparent = "squares"')
    run = project.run("-k", "variant", only="speed")
    tables = run.output[run.output.index("benchmark: 1 tests") : run.output.index("short test summary")]
    rows = [line for line in tables.splitlines() if "variant-b2-cpu" in line]
    assert len(rows) == 5
    assert all("(untrained)" in row for row in rows)


@pytest.mark.parametrize(
    ("lines", "fault", "verdict"),
    [('weights = "none"', "infinite", "no-baseline"), ('weights = "none"', "nan", "error"), ("", "infinite", "error")],
)
def test_only_an_untrained_model_is_timed_though_its_boxes_overflow(project, lines, fault, verdict):
    project.suite(lines, fault=fault)
    project.run(only="speed").assert_red(verdict, *["non-finite boxes"] * (verdict == "error"))
