"""The classes and splits that a data.yaml, or a labelling tool's folder, describes."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import msgspec
import yaml

from detcheck.data.coco_json import decode
from detcheck.data.paths import split_folders, visible_files
from detcheck.errors import DetcheckError
from detcheck.files import read_text, refuse_merge_conflict
from detcheck.limits import MAX_CLASSES

YAML = {".yaml", ".yml"}
NAME_LISTS = ("obj.names", "classes.txt", "labels/classes.txt", "_darknet.labels", "*/_darknet.labels")
SETTINGS = ("names", "nc", "path", "download", "kpt_shape", "flip_idx", "channels", "task")
NOTHING = ("", "~", "null")


class Split(NamedTuple):
    source: Path
    classes: Mapping[int, str]
    entries: Sequence[str]  # folders of images, or lists of them
    root: str = ""  # the file's `path`
    all_entries: Sequence[str] = ()  # of every split in the file
    from_roboflow: bool = False
    keypoint_values: int = 0  # that follow each box
    polygons: bool = False  # the file says that long rows are polygons


class _Category(msgspec.Struct):
    id: int
    name: str


class _Notes(msgspec.Struct):
    categories: list[_Category] = []


class _Settings(msgspec.Struct):
    names: list[str] | dict[int, str] | None = None
    nc: Annotated[int, msgspec.Meta(ge=1, le=MAX_CLASSES)] | None = None
    path: str = ""
    kpt_shape: tuple[int, int] = (0, 0)
    task: str = ""


class _TextLoader(yaml.BaseLoader):
    """Keeps every value as text, so that classes named `no` or `010` stay so, and applies merge keys."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        own = super().construct_mapping(node, deep=True)
        merged = own.pop("<<", [])
        for each in merged if isinstance(merged, list) else [merged]:
            if not isinstance(each, dict):
                raise yaml.YAMLError("`<<` must name a mapping")
            own = each | own
        return own


def splits(folder: Path) -> dict[str, Split]:
    configs = visible_files(folder, YAML, "*")
    usual = [path for path in configs if path.stem in ("data", "dataset")]
    chosen = usual or [path for path in configs if re.search("^(names|nc|<<) *:", read_text(path), re.MULTILINE)]
    if len(chosen) > 1:
        raise DetcheckError(f"{folder} has both {chosen[0].name} and {chosen[1].name}. Give the one to use.")
    if chosen:
        return configured_splits(chosen[0])
    names = next((path for pattern in NAME_LISTS for path in sorted(folder.glob(pattern))), None)
    return {} if names is None else _listed_splits(folder.absolute(), names)


def configured_splits(path: Path) -> dict[str, Split]:
    try:
        loaded = msgspec.convert(yaml.load(read_text(path), _TextLoader), dict[str, Any])
        config = {key: value for key, value in loaded.items() if value not in NOTHING}
        settings = msgspec.convert(config, _Settings, strict=False, str_keys=True)
    except (yaml.YAMLError, RecursionError) as error:
        refuse_merge_conflict(path)
        raise DetcheckError(f"{path} is not valid YAML: {error}.") from None
    except (msgspec.ValidationError, UnicodeError) as error:
        raise DetcheckError(f"{path} does not describe YOLO data: {error}.") from None
    written = {name: _texts(value) for name, value in config.items() if name not in SETTINGS and _texts(value)}
    common = Split(
        path,
        _classes(path, settings),
        entries=(),
        root=settings.path,
        all_entries=[
            entry for name in ("train", "val", "valid", "validation", "test") for entry in written.get(name, ())
        ],
        from_roboflow="roboflow" in config,
        keypoint_values=settings.kpt_shape[0] * settings.kpt_shape[1],
        polygons=settings.task in ("segment", "obb"),
    )
    if not written:
        raise DetcheckError(f"{path} names no split, such as `val: valid/images`.")
    return {name: common._replace(entries=entries) for name, entries in written.items()}


def _texts(value: Any) -> list[str]:
    return [each for each in (value if isinstance(value, list) else [value]) if isinstance(each, str) and each]


def _classes(path: Path, settings: _Settings) -> dict[int, str]:
    # Ultralytics names them so, and its models then carry those names.
    names = settings.names or [f"class_{number}" for number in range(settings.nc or 0)]
    if not names:
        raise DetcheckError(f"{path} neither lists its classes under `names` nor counts them in `nc`.")
    if settings.nc not in (None, len(names)):
        raise DetcheckError(f"{path}: `nc` does not match its {len(names)} `names`.")
    return dict(enumerate(names)) if isinstance(names, list) else dict(sorted(names.items()))


def _listed_splits(folder: Path, names: Path) -> dict[str, Split]:
    """CVAT has a folder obj_SPLIT_data for each split, Label Studio has images/, and LabelImg mixes everything."""
    classes = dict(enumerate(line.strip() for line in read_text(names).rstrip().splitlines()))
    if (notes := folder / "notes.json").is_file():  # Label Studio's numbers need not follow its classes.txt
        listed = sorted((each.id, each.name) for each in decode(notes, _Notes, "Label Studio's notes").categories)
        classes = dict(listed) or classes
    places = {each.name.removeprefix("obj_").removesuffix("_data"): each for each in sorted(folder.glob("obj_*_data"))}
    places = places or split_folders(folder / "images") or split_folders(folder)
    places = places or {folder.name: folder / "images" if (folder / "images").is_dir() else folder}
    return {name: Split(names, classes, [str(place)]) for name, place in places.items()}
