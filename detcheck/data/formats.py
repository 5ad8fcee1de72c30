"""Which format a file or folder holds, and which of its splits is meant."""

from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar

from detcheck.data import coco, crowdhuman, voc
from detcheck.data.records import Annotations
from detcheck.data.yolo import labels as yolo_labels
from detcheck.data.yolo import splits as yolo
from detcheck.errors import DetcheckError, NoAnnotationsError, NoMasksError

Split = TypeVar("Split")


def read_annotations(location: Path, split: str | None = None, masks: bool = False) -> Annotations:
    suffix = location.suffix.lower()
    if not location.is_dir():
        if suffix in yolo.YAML:
            return _boxes_only(
                yolo_labels.read_annotations(_choose(location, yolo.configured_splits(location), split)), masks
            )
        if crowdhuman.is_lines(location):
            return _boxes_only(crowdhuman.read_annotations(location), masks)
        if suffix in voc.XML:
            raise DetcheckError(f"{location} is one XML file. Give the folder of a Pascal VOC data set.")
        return coco.read_annotations(location, masks)
    if files := coco.splits(location):
        return coco.read_annotations(_choose(location, files, split), masks)
    configured = yolo.splits(location)
    has_yaml = any(each.source.suffix in yolo.YAML for each in configured.values())
    # A classes.txt alone decides nothing: LabelImg leaves one beside XML files too.
    if not has_yaml and (folders := voc.splits(location)):
        return _boxes_only(voc.read_annotations(_choose(location, folders, split)), masks)
    if configured:
        return _boxes_only(yolo_labels.read_annotations(_choose(location, configured, split)), masks)
    if files := crowdhuman.splits(location):
        return _boxes_only(crowdhuman.read_annotations(_choose(location, files, split)), masks)
    if files := coco.splits(location, ["*.json"]):
        return coco.read_annotations(_choose(location, files, split), masks)
    raise NoAnnotationsError(
        f"{location} holds no annotations: no COCO file such as annotations/instances_val2017.json, "
        "no .odgt file, no Pascal VOC XML files, and no YOLO data.yaml or classes.txt."
    )


def _choose(location: Path, splits: Mapping[str, Split], split: str | None) -> Split:
    """The split asked for, the only one, or the validation one."""
    validation = [name for name in splits if name.lower().startswith("val")]
    if split is None:
        chosen = list(splits) if len(splits) == 1 else validation
    else:
        chosen = [split] if split in splits else validation if split in ("val", "valid", "validation") else []
    if len(chosen) != 1:
        problem = f"has no split {split!r}" if split else "has several splits"
        raise DetcheckError(f"{location} {problem}. Set `split` to one of: {', '.join(splits)}.")
    return splits[chosen[0]]


def _boxes_only(annotations: Annotations, masks: bool) -> Annotations:
    if masks:
        raise NoMasksError(f"{annotations.source}: masks are read from COCO annotations only.")
    return annotations
