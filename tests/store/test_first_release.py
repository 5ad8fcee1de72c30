"""Baselines and a run that commit 8e717e0 stored, with their data. Never edit or regenerate them."""

import shutil
from pathlib import Path

import msgspec
import pytest
from repositories import detcheck

from detcheck.store.run import read_run

STORED = Path(__file__).with_name("squares-version-1")
RUNNER = "--detcheck-hardware=first"


@pytest.fixture
def released(project):
    shutil.copytree(STORED, project.root, dirs_exist_ok=True)
    return project


def holds(opened, stored):
    if isinstance(stored, dict):
        return all(key in opened and holds(opened[key], value) for key, value in stored.items())
    if isinstance(stored, list):
        return len(opened) == len(stored) and all(map(holds, opened, stored))
    return opened == stored


@pytest.mark.parametrize("path", [STORED / "run.json", STORED.parents[1] / "commands" / "run-version-1.json"])
def test_every_field_of_a_run_opens(path):
    assert holds(msgspec.json.decode(msgspec.json.encode(read_run(path))), msgspec.json.decode(path.read_bytes()))


def test_the_baselines_gate_even_after_the_images_were_renumbered(released):
    def reverse_ids(coco):
        for record in coco["images"] + coco["annotations"]:
            key = "image_id" if "bbox" in record else "id"
            record[key] = 4 - record[key]

    released.edit_annotations(reverse_ids)
    released.suite("max_slowdown = 0.3")
    released.run(RUNNER).assert_green("pass")
    released.suite(fault="shifted", ms=36)
    released.run(RUNNER).assert_red("regressed")


def test_the_run_is_compared_reported_and_accepted(released):
    assert released.regressed_in() == ["mAP"]
    assert detcheck("report", "run.json", "--check")[0] == 1
    assert detcheck("accept", "run.json", "--reset-anchor")[0] == 0
    released.suite(shift=1)
    released.run(RUNNER, only="accuracy").assert_green("pass")
