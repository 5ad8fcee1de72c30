import json

import pytest

from detcheck.errors import DetcheckError
from detcheck.suite import load_suite

MODEL = '[models.a]\nsource = "python:m:f"\n'


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8"):
        (tmp_path / "suite.toml").write_bytes(text.encode(encoding))
        return load_suite(tmp_path / "suite.toml")

    return load


def test_a_model_overrides_the_top_level(load, tmp_path):
    models = load(f'batch_sizes = [1, 4]\n{MODEL}[models.b]\nsource = "hf:x"\nbatch_sizes = [8]\ninput_size = 320')
    assert [model.settings.batch_sizes for model in models.values()] == [(1, 4), (8,)]
    assert [model.factory_options for model in models.values()] == [{}, {"input_size": 320}]
    assert models["a"].path("weights\\best.pt") == tmp_path / "weights" / "best.pt"


def test_a_variant_is_its_parent_unless_it_has_a_source(load):
    parent = f"{MODEL}input_size = 320\nexpect_out_of_memory.T4 = [1]\n"
    half = '[models.b]\nparent = "a"\nprecision = "fp16"\nmin_speedup_over_parent = 2\n'
    rest = '[models.c]\nparent = "b"\nprecision = "int8"\n[models.d]\nparent = "a"\nsource = "onnx:d.onnx"'
    _, b, c, d = load(parent + half + rest).values()
    assert [each.factory_options for each in (b, c, d)] == [
        {"input_size": 320, "precision": "fp16"},
        {"input_size": 320},
        {},
    ]
    assert (b.settings.expect_out_of_memory, c.settings.min_speedup_over_parent) == ({}, None)


def test_a_variants_options_add_to_its_parents(load):
    models = load(f"options = {{ a = 1, b = 2 }}\n{MODEL}[models.b]\nparent = 'a'\noptions.b = 3")
    assert models["b"].factory_options == {"a": 1, "b": 3}


def test_a_factorys_own_top_k_may_stay_among_its_options(load):
    assert load(f"{MODEL}options.top_k = 5")["a"].factory_options == {"top_k": 5}


def test_cocos_classes_can_be_named_in_either_numbering(load, real_data):
    coco = json.loads(next((real_data / "coco130" / "annotations").glob("*.json")).read_text())
    eighty, by_id = (load(f"{MODEL}classes = '{each}'")["a"].classes for each in ("coco80", "coco91"))
    assert (
        list(eighty)
        == [each["name"] for each in coco["categories"]]
        == [by_id[each["id"]] for each in coco["categories"]]
    )


def test_a_file_saved_on_windows_reads_the_same(load):
    assert load(MODEL.replace("\n", "\r\n"), "utf-8-sig") == load(MODEL)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"batch_size = [1]\n{MODEL}", "Did you mean `batch_sizes`"),
        ('[model.a]\nsource = "hf:x"', "Did you mean `models`"),
        ('[models.v1.5]\nsource = "hf:x"', "needs quotes"),
        (f"{MODEL}max_slowdown = 5", "0.05 means 5%"),
        (f"{MODEL}max_slowdown = nan", "max_slowdown"),
        (f"{MODEL}max_map_drop = inf", "max_map_drop"),
        (f"{MODEL}batch_sizes = []", "batch_sizes"),
        (f"{MODEL}batch_sizes = [0]", "batch_sizes"),
        (f"{MODEL}batch_sizes = [2, 2]", "repeat"),
        (f"{MODEL}options.weights = 'x'", "key of its own"),
        (f"{MODEL}top_k = 5\noptions.top_k = 9", "key of its own"),
        (f"{MODEL}parent = 'b'", "its parent 'b' is not one of: a"),
        (f"{MODEL}parent = 'b'\n[models.b]\nparent = 'a'", "circle: a -> b -> a"),
        (f"parent = 'a'\n{MODEL}", "not at the top"),
        (f"{MODEL}max_map_drop_from_parent = 1", "needs a `parent`"),
        (f"{MODEL}[models.b]\nparent = 'a'\nmin_map_share_of_parent = 99", "0.99 means 99%"),
        (f"{MODEL}calibration = 'percentile'", 'needs precision = "int8"'),
        (f"{MODEL}precision = 'int8'\ncalibration_percentile = 99.9", 'needs calibration = "percentile"'),
        (f"{MODEL}precision = 'int8'\ncompile = true", "ONNX Runtime"),
        (f"{MODEL}precision = 'fp16'\nexport = 'onnx'", "not in fp16"),
        ('[models.a]\nsource = "onnx:a.onnx"\nweights = "b.pt"', "finished graph"),
        *((f"{MODEL}{key} = ''", f"length >= 1 - at `{key}`") for key in ("data", "weights", "calibration_data")),
        (f"{MODEL}files = ['']", "length >= 1 - at `files"),
        ("[models.a]", "source"),
        ('[models.a]\nsource = "python:m.py"', "python:MODULE:FACTORY"),
        ('[models."../up"]\nsource = "hf:x"', "also a folder's"),
        (f'{MODEL}[models.A]\nsource = "hf:x"', "differ only in case"),
        ("data = 'sample'", "has no models"),
        ("data = sample", "line 1"),
    ],
)
def test_a_mistake_is_refused_with_its_cause(load, text, cause):
    with pytest.raises(DetcheckError, match=cause):
        load(text)
