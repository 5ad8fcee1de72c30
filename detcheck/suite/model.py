"""One model of a suite, and every key that it may have."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from detcheck.data.coco_classes import NUMBERINGS
from detcheck.data.slices import Selector
from detcheck.limits import (
    DEFAULT_BOX_SHARE,
    DEFAULT_CLASS_DROP,
    DEFAULT_MAP_DROP,
    DEFAULT_SLOWDOWN,
    MAX_BOXES_AN_IMAGE,
)

FACTORY_KEYS = ("weights", "precision", "input_size", "score_threshold", "nms_threshold", "top_k")
KINDS = ("speed", "accuracy")  # of cases
PATH_KEYS = ("data", "weights", "calibration_data", "files", "shared_files")
OF_THE_GATE = (
    r"(max|min)_(?!detections).*|.*batch_sizes|parent|published_.*|expect_.*|time_budget|hang_timeout"
    r"|deploy_threshold|slices"
)
NAME = r"\w([\w.+-]{0,78}[\w+-])?"  # of a model, and so of its folder of baselines
NMS_THRESHOLDS = (0.3, 0.35, 0.4, 0.45, 0.5, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8)

Location = Annotated[str, Meta(min_length=1)]  # an empty one, from a template, would mean the suite's folder
Count = Annotated[int, Meta(ge=1)]
BatchSize = Annotated[int, Meta(ge=1, le=4096)]
Fraction = Annotated[float, Meta(ge=0, le=1)]
Share = Annotated[float, Meta(gt=0, lt=1)]
Points = Annotated[float, Meta(ge=0, le=100)]
Ratio = Annotated[float, Meta(gt=0, le=1000)]
Seconds = Annotated[float, Meta(gt=0, le=86_400)]


class Settings(msgspec.Struct, frozen=True, kw_only=True):
    """Every key of the suite file. docs/suite.md explains them."""

    source: str
    data: Location = "sample"
    split: str | None = None
    images: Count | None = None
    protocol: Literal["coco", "lvis", "voc", "citypersons"] | None = None
    max_detections: Annotated[int, Meta(ge=1, le=MAX_BOXES_AN_IMAGE)] | None = None
    classes: tuple[str, ...] | Literal["coco80", "coco91"] | None = None
    class_map: dict[str, str] = {}
    batch_sizes: Annotated[tuple[BatchSize, ...], Meta(min_length=1)] = (1,)
    accuracy_batch_sizes: tuple[BatchSize, ...] | None = None

    max_slowdown: Share = DEFAULT_SLOWDOWN
    max_map_drop: Points = DEFAULT_MAP_DROP
    max_class_drop: Fraction = DEFAULT_CLASS_DROP
    deploy_threshold: Fraction | Annotated[dict[str, Fraction], Meta(min_length=1)] | None = None
    max_f1_drop: Points | None = None
    max_precision_drop: Points | None = None
    max_recall_drop: Points | None = None
    max_boxes_lost: Fraction = DEFAULT_BOX_SHARE
    max_boxes_new: Annotated[float, Meta(ge=0, le=1000)] = DEFAULT_BOX_SHARE
    slices: dict[str, Selector] = {}
    max_total_slowdown: Ratio | None = None
    max_total_map_drop: Points | None = None
    max_p95_slowdown: Share | None = None
    max_memory_growth: Share | None = None

    crowd_class: str | None = None
    max_miss_rate_rise: Points | None = None
    max_total_miss_rate_rise: Points | None = None
    max_crowd_rise: dict[str, Annotated[float, Meta(ge=0, le=1e6)]] = {}
    nms_thresholds: Annotated[tuple[Fraction, ...], Meta(min_length=2, max_length=16)] = NMS_THRESHOLDS

    keep_detections: bool = True
    masks: bool = True
    published_map: Points | None = None
    published_mask_map: Points | None = None
    expect_out_of_memory: dict[str, tuple[BatchSize, ...]] = {}

    parent: str | None = None
    max_map_drop_from_parent: Points | None = None
    min_map_share_of_parent: Annotated[float, Meta(gt=0, le=1)] | None = None
    max_miss_rate_rise_from_parent: Points | None = None
    min_speedup_over_parent: Ratio | None = None
    max_size_share_of_parent: Annotated[float, Meta(gt=0, le=2)] | None = None

    weights: Location | None = None
    precision: Literal["fp32", "fp16", "bf16", "int8"] | None = None
    input_size: Count | None = None
    score_threshold: Fraction | None = None
    nms_threshold: Fraction | None = None
    top_k: Annotated[int, Meta(ge=1, le=MAX_BOXES_AN_IMAGE)] | None = None
    options: dict[str, Any] = {}

    compile: bool | Literal["default", "reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs"] = False
    export: Literal["onnx"] | None = None
    calibration: Literal["max", "percentile"] = "max"
    calibration_percentile: Annotated[float, Meta(gt=50, lt=100)] = 99.999
    calibration_images: Annotated[int, Meta(ge=1, le=10_000)] = 32
    calibration_data: Location | None = None

    files: tuple[Location, ...] = ()
    shared_files: tuple[Location, ...] = ()
    build: Annotated[tuple[str, ...], Meta(min_length=1)] | None = None

    python: Location | None = None
    threads: Count = 1
    warmup_calls: Annotated[int, Meta(ge=5)] = 5
    time_budget: Seconds | None = None
    hang_timeout: Seconds = 60

    @property
    def gates_crowds(self) -> bool:
        keys = (
            self.crowd_class,
            self.max_miss_rate_rise,
            self.max_miss_rate_rise_from_parent,
            self.max_crowd_rise or None,
        )
        return self.protocol == "citypersons" or any(each is not None for each in keys)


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
    def quantised(self) -> bool:
        return self.settings.precision == "int8"

    @property
    def local_source(self) -> str | None:
        """The file or folder that the source names, where it is not a published name."""
        kind, _, target = self.settings.source.partition(":")
        local = {"onnx": lambda _: True, "mmdet": Path.is_file, "hf": Path.is_dir}.get(kind)
        return target if local and local(self.path(target)) else None

    @property
    def classes(self) -> tuple[str, ...] | None:
        written = self.settings.classes
        return NUMBERINGS[written] if isinstance(written, str) else written

    @property
    def declared_files(self) -> tuple[str, ...]:
        weights = () if self.untrained or self.settings.weights is None else (self.settings.weights,)
        source = () if self.local_source is None else (self.local_source,)
        return tuple(dict.fromkeys(source + weights + self.settings.files + self.settings.shared_files))

    def batch_sizes(self, kind: str) -> tuple[int, ...]:
        """Return those of its "speed" or its "accuracy" cases."""
        if kind == "speed":
            return self.settings.batch_sizes
        chosen = self.settings.accuracy_batch_sizes
        return () if self.untrained else self.settings.batch_sizes if chosen is None else chosen

    @property
    def cases(self) -> list[str]:
        """As their baselines are named."""
        return [f"{kind}-b{size}" for kind in KINDS for size in self.batch_sizes(kind)]

    @property
    def behaviour(self) -> dict[str, Any]:
        """The keys that decide what the model does, where they are not at their defaults."""
        keys, defaults = (msgspec.structs.asdict(settings) for settings in (self.settings, Settings(source="")))
        chosen = {
            key: value for key, value in keys.items() if value != defaults[key] and (key, value) != ("protocol", "coco")
        }
        return {key: value for key, value in chosen.items() if not re.fullmatch(OF_THE_GATE, key)}

    def runs_like(self, other: "Model") -> bool:
        """Say whether two entries describe one model on the same data, whatever their names, folders and budgets."""
        first, second = (
            {key: model._resolved(value) if key in PATH_KEYS else value for key, value in model.behaviour.items()}
            for model in (self, other)
        )
        return first == second

    def _resolved(self, written: str | tuple[str, ...]) -> list[Path]:
        return [self.path(path).resolve() for path in ((written,) if isinstance(written, str) else written)]

    @property
    def factory_options(self) -> dict[str, Any]:
        values = {key: getattr(self.settings, key) for key in FACTORY_KEYS}
        if self.quantised:  # detcheck does that to what the factory returns
            del values["precision"]
        return {key: value for key, value in values.items() if value is not None} | self.settings.options
