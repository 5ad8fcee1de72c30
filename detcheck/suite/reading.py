"""Reading a suite file, and refusing one that cannot mean what it says."""

import difflib
import re
import tomllib
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from detcheck.errors import DetcheckError
from detcheck.files import read_bytes
from detcheck.suite.model import FACTORY_KEYS, NAME, Model, Settings

SOURCES = {
    "hf:NAME_OR_FOLDER": r"hf:.+",
    "torchvision:NAME": r"torchvision:\w+",
    "mmdet:CONFIG": r"mmdet:.+",
    "onnx:FILE": r"onnx:.+",
    "python:MODULE:FACTORY": r"python:\w[\w.]*:\w+",
}
KEYS = Settings.__struct_fields__
PARENT_BUDGETS = tuple(key for key in KEYS if key.endswith("_parent"))
NOT_INHERITED = (*PARENT_BUDGETS, "expect_out_of_memory")
MAX_DEPTH = 50

Table = dict[str, Any]


def load_suite(path: Path) -> dict[str, Model]:
    return parse_suite(read_bytes(path), path)


def parse_suite(content: bytes, path: Path) -> dict[str, Model]:
    """Return the models of a suite that lies, or once lay, at `path`."""
    try:
        shared = tomllib.loads(content.decode("utf-8-sig"))
    except ValueError as error:
        raise DetcheckError(f"{path} is not valid TOML in UTF-8: {error}.") from None
    except RecursionError:
        raise DetcheckError(f"{path} nests its values too deeply.") from None
    if _depth(shared) > MAX_DEPTH:
        raise DetcheckError(f"{path} nests its values too deeply: the limit is {MAX_DEPTH} levels.")
    _refuse_unknown_keys(path, "at the top", shared, (*KEYS, "models"))
    tables = shared.pop("models", None)
    if not tables or not isinstance(tables, dict):
        raise DetcheckError(f"{path} has no models. Add a [models.NAME] table with a `source`.")
    if len({unicodedata.normalize("NFKC", name).casefold() for name in tables}) < len(tables):
        raise DetcheckError(f"{path}: two models' names differ only in case, which some file systems ignore.")
    for name, table in tables.items():
        if not re.fullmatch(NAME, name):
            raise _fault(path, name, "a name is also a folder's. Use up to 80 letters, digits and . _ + -")
        if not isinstance(table, dict):
            raise DetcheckError(f"{path}, [models.{name}] must be a table with a `source`.")
        _refuse_unknown_keys(path, f"in [models.{name}]", table, KEYS)
    if "parent" in shared:
        raise DetcheckError(f"{path}: `parent` belongs in a variant's own table, not at the top.")
    return {name: _model(path, name, _inheriting(path, shared, tables, [name]), tables[name]) for name in tables}


def _depth(table: Table) -> int:
    level: list[Any] = [table]
    depth = 0
    while level := [each for each in level if isinstance(each, dict | list)]:
        level = [inner for each in level for inner in (each.values() if isinstance(each, dict) else each)]
        depth += 1
    return depth


def _inheriting(path: Path, shared: Table, tables: dict[str, Table], line: list[str]) -> Table:
    """The last of `line`, each of which is the parent of the one before. A variant with no source is its parent."""
    table = tables[line[-1]]
    if (parent := table.get("parent")) is None:
        return shared | table
    if not isinstance(parent, str) or parent not in tables:
        raise _fault(path, line[-1], f"its parent {parent!r} is not one of: {', '.join(tables)}.")
    if parent in line:
        raise _fault(path, line[0], f"its parents form a circle: {' -> '.join([*line, parent])}.")
    inherited = _inheriting(path, shared, tables, [*line, parent])
    if "source" in table:
        return shared | table
    keys = shared | {key: inherited[key] for key in inherited if key not in NOT_INHERITED} | table
    if all(isinstance(each.get("options"), dict) for each in (inherited, table)):
        keys["options"] = inherited["options"] | table["options"]
    return keys


def _model(path: Path, name: str, keys: Table, own: Table) -> Model:
    try:
        model = Model(name, msgspec.convert(keys, Settings), path.parent)
    except msgspec.ValidationError as error:
        hints = {"slowdown|growth|class_drop|max_boxes": " (0.05 means 5%)", "share": " (0.99 means 99%)"}
        hint = "".join(text for pattern, text in hints.items() if re.search(pattern, str(error)))
        raise _fault(path, name, f"{str(error).replace('$.', '')}{hint}.") from None
    for problem in _contradictions(model, own):
        raise _fault(path, name, problem)
    return model


def _contradictions(model: Model, table: Table) -> Iterator[str]:
    settings = model.settings
    if not any(re.fullmatch(pattern, settings.source) for pattern in SOURCES.values()):
        yield f"the source {settings.source!r} is not {' or '.join(SOURCES)}."
    for key in sorted(settings.options.keys() & set(FACTORY_KEYS)):
        if key in ("weights", "precision") or getattr(settings, key) is not None:
            yield f"`{key}` is a key of its own. Move it out of `options`."
    for sizes in (settings.batch_sizes, settings.accuracy_batch_sizes or ()):
        if len(set(sizes)) < len(sizes):
            yield f"the batch sizes {list(sizes)} repeat."
    if settings.parent is None:
        yield from (f"`{key}` needs a `parent`." for key in PARENT_BUDGETS if key in table)
    if not model.batch_sizes("accuracy"):
        yield from (
            f"`{key}` would never be judged, since this model is only timed."
            for key in PARENT_BUDGETS
            if key in table and re.search("map|miss_rate", key)
        )
    if settings.slices and not settings.keep_detections:
        yield "`slices` are judged from the baseline's detections, so drop keep_detections = false."
    yield from (f"the slice {name!r} is empty." for name, selector in settings.slices.items() if not selector)
    is_graph = settings.source.startswith("onnx:")
    if is_graph and (settings.export or not (settings.weights is None or model.untrained)):
        yield "an onnx: source is a finished graph, and takes no `export` and no file of `weights`."
    if (is_graph or settings.export) and settings.precision in ("fp16", "bf16"):
        yield f"ONNX runs as exported or in int8, not in {settings.precision}. Give a graph of that type as onnx:FILE."
    if settings.compile and (is_graph or settings.export or model.quantised):
        yield "`compile` is torch's, but an ONNX or INT8 model runs in ONNX Runtime."
    if "calibration" in table and not model.quantised:
        yield '`calibration` needs precision = "int8".'
    if "calibration_percentile" in table and settings.calibration != "percentile":
        yield '`calibration_percentile` needs calibration = "percentile".'


def _fault(path: Path, name: str, problem: str) -> DetcheckError:
    return DetcheckError(f"{path}, [models.{name}]: {problem}")


def _refuse_unknown_keys(path: Path, place: str, table: dict[str, Any], known: tuple[str, ...]) -> None:
    for key, value in table.items():
        if key in known:
            continue
        if close := difflib.get_close_matches(key.lower(), known, n=1):
            hint = f"Did you mean `{close[0]}`?"
        elif isinstance(value, dict) and "source" in value:
            hint = 'A model name with a dot needs quotes: [models."name-1.5"].'
        else:
            hint = f"The keys are: {', '.join(known)}."
        raise DetcheckError(f"{path}: unknown key `{key}` {place}. {hint}")
