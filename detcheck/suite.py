"""The suite file as frozen models and budgets."""

import difflib
import re
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from detcheck.errors import DetcheckError
from detcheck.files import read_bytes
from detcheck.limits import DEFAULT_MAP_DROP, MAX_BOXES_AN_IMAGE

SOURCES = {
    "hf:NAME_OR_FOLDER": r"hf:.+",
    "python:MODULE:FACTORY": r"python:\w[\w.]*:\w+",
}
FACTORY_KEYS = ("weights", "precision", "input_size", "score_threshold", "nms_threshold")

Count = Annotated[int, Meta(ge=1)]
BatchSize = Annotated[int, Meta(ge=1, le=4096)]
Fraction = Annotated[float, Meta(ge=0, le=1)]
Share = Annotated[float, Meta(gt=0, lt=1)]
Seconds = Annotated[float, Meta(gt=0, le=86_400)]


class Settings(msgspec.Struct, frozen=True, kw_only=True):
    """Every key of the suite file. docs/suite.md explains them."""

    source: str
    data: str = "sample"
    split: str | None = None
    images: Count | None = None
    protocol: Literal["coco", "voc"] = "coco"
    max_detections: Annotated[int, Meta(ge=1, le=MAX_BOXES_AN_IMAGE)] | None = None
    classes: tuple[str, ...] | None = None
    class_map: dict[str, str] = {}
    batch_sizes: Annotated[tuple[BatchSize, ...], Meta(min_length=1)] = (1,)
    accuracy_batch_sizes: tuple[BatchSize, ...] | None = None

    max_slowdown: Share = 0.05
    max_map_drop: Annotated[float, Meta(ge=0, le=100)] = DEFAULT_MAP_DROP
    max_p95_slowdown: Share | None = None
    max_memory_growth: Share | None = None

    keep_detections: bool = True

    weights: str | None = None
    precision: Literal["fp32", "fp16", "bf16"] | None = None
    input_size: Count | None = None
    score_threshold: Fraction | None = None
    nms_threshold: Fraction | None = None
    options: dict[str, Any] = {}

    files: tuple[str, ...] = ()
    shared_files: tuple[str, ...] = ()
    build: Annotated[tuple[str, ...], Meta(min_length=1)] | None = None

    python: str | None = None
    threads: Count = 1
    warmup_calls: Annotated[int, Meta(ge=5)] = 5
    time_budget: Seconds | None = None
    hang_timeout: Seconds = 60


@dataclass(frozen=True)
class Model:
    name: str
    settings: Settings
    folder: Path  # the suite file's, which its paths are relative to

    def path(self, written: str) -> Path:
        return self.folder / Path(written.replace("\\", "/")).expanduser()

    @property
    def untrained(self) -> bool:
        return self.settings.weights == "none"

    @property
    def declared_files(self) -> tuple[str, ...]:
        weights = () if self.untrained or self.settings.weights is None else (self.settings.weights,)
        return tuple(dict.fromkeys(weights + self.settings.files + self.settings.shared_files))

    @property
    def accuracy_batch_sizes(self) -> tuple[int, ...]:
        chosen = self.settings.accuracy_batch_sizes
        return () if self.untrained else self.settings.batch_sizes if chosen is None else chosen

    @property
    def factory_options(self) -> dict[str, Any]:
        values = {key: getattr(self.settings, key) for key in FACTORY_KEYS}
        return {key: value for key, value in values.items() if value is not None} | self.settings.options


def load_suite(path: Path) -> dict[str, Model]:
    try:
        shared = tomllib.loads(read_bytes(path).decode("utf-8-sig"))
    except ValueError as error:
        raise DetcheckError(f"{path} is not valid TOML in UTF-8: {error}.") from None
    _refuse_unknown_keys(path, "at the top", shared, (*Settings.__struct_fields__, "models"))
    tables = shared.pop("models", None)
    if not tables or not isinstance(tables, dict):
        raise DetcheckError(f"{path} has no models. Add a [models.NAME] table with a `source`.")
    if len({name.casefold() for name in tables}) < len(tables):
        raise DetcheckError(f"{path}: two models' names differ only in case, which some file systems ignore.")
    return {name: _model(path, name, shared, table) for name, table in tables.items()}


def _model(path: Path, name: str, shared: dict[str, Any], table: object) -> Model:
    where = f"{path}, [models.{name}]"
    if not re.fullmatch(r"\w([\w.+-]{0,78}[\w+-])?", name):
        raise DetcheckError(f"{where}: a name is also a folder's. Use up to 80 letters, digits and . _ + -")
    if not isinstance(table, dict):
        raise DetcheckError(f"{where} must be a table with a `source`.")
    _refuse_unknown_keys(path, f"in [models.{name}]", table, Settings.__struct_fields__)
    try:
        settings = msgspec.convert(shared | table, Settings)
    except msgspec.ValidationError as error:
        hint = " (0.05 means 5%)" if re.search(r"slowdown|growth", str(error)) else ""
        raise DetcheckError(f"{where}: {str(error).replace('$.', '')}{hint}.") from None
    if not any(re.fullmatch(pattern, settings.source) for pattern in SOURCES.values()):
        raise DetcheckError(f"{where}: the source {settings.source!r} is not {' or '.join(SOURCES)}.")
    if misplaced := sorted(settings.options.keys() & set(FACTORY_KEYS)):
        raise DetcheckError(f"{where}: `{misplaced[0]}` is a key of its own. Move it out of `options`.")
    for sizes in (settings.batch_sizes, settings.accuracy_batch_sizes or ()):
        if len(set(sizes)) < len(sizes):
            raise DetcheckError(f"{where}: the batch sizes {list(sizes)} repeat.")
    return Model(name, settings, path.parent)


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
