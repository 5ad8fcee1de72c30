"""What a worker needs to know to build a detector, and how it builds one."""

import importlib
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from detcheck.data.coco_classes import NUMBERINGS
from detcheck.data.images import ImageFile, Pixels
from detcheck.errors import DetcheckError

Detector = Callable[[list[Pixels]], Sequence[Mapping[str, Any]]]
Factory = Callable[..., Detector]


@dataclass(frozen=True)
class Conversion:
    """Where a variant's ONNX graphs lie, and how they are calibrated."""

    exports: str
    quantised: str | None = None
    calibration: tuple[ImageFile, ...] = ()
    percentile: float | None = None


@dataclass(frozen=True)
class ModelSpec:
    source: str
    options: dict[str, Any] = field(default_factory=dict)
    classes: tuple[str, ...] | None = None
    compile_mode: str | None = None
    conversion: Conversion | None = None


def import_factory(source: str) -> Factory:
    """Do a source's imports, which are most of a cold start, without building anything."""
    kind, _, target = source.partition(":")
    factory: Factory = importlib.import_module(f"detcheck.models.{kind}").factory(target)
    return factory


def build(factory: Factory, spec: ModelSpec, device: str) -> Detector:
    try:
        inspect.signature(factory).bind(device, **spec.options)
    except TypeError as error:
        arguments = ", ".join(["device", *(f"{name}=..." for name in spec.options)])
        raise DetcheckError(f"{spec.source} cannot be called with ({arguments}): {error}.") from None
    detector = factory(device, **spec.options)
    if not callable(detector):
        raise DetcheckError(f"{spec.source} returned {type(detector).__name__}, not a callable detector.")
    return detector


def described(detector: Detector, attribute: str) -> dict[str, Any]:
    """An optional table that a detector offers about itself."""
    table = getattr(detector, attribute, None)
    return dict(table) if isinstance(table, Mapping) else {}


def class_names(detector: Detector, spec: ModelSpec) -> dict[int, str] | None:
    classes = spec.classes or getattr(detector, "classes", None)
    if classes is None:
        return None
    if isinstance(classes, str):
        if classes not in NUMBERINGS:
            raise DetcheckError(
                f"The detector's `classes` is the text {classes[:40]!r}. Give a list of names, or one of: "
                f"{', '.join(NUMBERINGS)}."
            )
        classes = NUMBERINGS[classes]
    if isinstance(classes, set | frozenset):
        raise DetcheckError("The detector's `classes` is a set, which has no order. Give a list of names.")
    pairs = classes.items() if isinstance(classes, Mapping) else enumerate(classes)
    return {int(label): str(name) for label, name in pairs}
