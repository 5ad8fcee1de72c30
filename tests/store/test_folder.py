import errno
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec
import pytest

from detcheck.errors import DetcheckError
from detcheck.measure.hardware import Hardware
from detcheck.store import detections
from detcheck.store.baselines import encode
from detcheck.store.folder import Store

# Written by the first release. They must open, whole, in every later one: never edit or regenerate them.
VERSION_1 = Path(__file__).with_name("version-1")
RUNNER = Hardware("AMD EPYC 26-2", 1, None, "epyc-2core")


@pytest.fixture
def store(tmp_path):
    return Store(shutil.copytree(VERSION_1, tmp_path / "baselines"))


def contents(store):
    return {path.name: path.read_bytes() for path in (store.folder / "tiny").iterdir()}


def save(store, slot, packed):
    store.save(slot, msgspec.structs.replace(slot.baseline, detections=detections.file_name(packed)), packed)


def test_files_of_the_first_format_open_whole(store):
    for slot in (store.speed("tiny", 16, RUNNER), store.accuracy("tiny", 16, RUNNER)):
        stored, opened = (msgspec.json.decode(each) for each in (slot.source.read_bytes(), encode(slot.baseline)))
        assert {field: opened[field] for field in stored} == stored


def test_a_file_saved_again_on_windows_reads_the_same(store):
    slot = store.accuracy("tiny", 16, RUNNER)
    slot.source.write_text(slot.source.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert store.accuracy("tiny", 16, RUNNER) == slot


def test_a_full_disk_leaves_the_old_baseline_whole(store, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = contents(store)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(DetcheckError, match="No space left"):
        save(store, store.accuracy("tiny", 16, RUNNER), b"new")
    assert contents(store) == before


def test_of_runs_that_save_at_once_one_wins_and_the_others_are_told(store):
    slot = store.accuracy("tiny", 16, RUNNER)
    with ThreadPoolExecutor(8) as pool:
        errors = [run.exception() for run in [pool.submit(save, store, slot, bytes([n])) for n in range(8)]]
    assert errors.count(None) == 1
    assert all("Another run saved" in str(error) for error in errors if error)
    kept = store.accuracy("tiny", 16, RUNNER).baseline.detections
    assert {name: data for name, data in contents(store).items() if "npz" in name} == {
        kept: bytes([errors.index(None)])
    }


def test_detections_that_an_unreadable_file_names_are_kept(store):
    slot = store.accuracy("tiny", 16, RUNNER)
    slot.source.with_name("accuracy-b1.json").write_text(f"<<<<<<<\n{slot.source.read_text()}")
    save(store, slot, b"new")
    assert slot.baseline.detections in contents(store)
