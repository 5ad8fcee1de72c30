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
