"""Finding a config, and what its package publishes about it."""

import difflib
import sys
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from unittest import mock

import yaml
from mmengine import Config

from detcheck.errors import DetcheckError

PACKAGES = ("mmdet", "mmyolo")
PUBLISHED = {"box AP": "boxes", "mask AP": "masks"}


@dataclass(frozen=True)
class Listed:
    config: Any
    weights_url: str | None
    published: dict[str, float]


def read_config(target: str) -> Listed:
    path = Path(target) if Path(target).is_absolute() else _packaged(target)
    # A checkout's projects are imported from its root. Last on the path, so that its mmdet hides no installed one.
    sys.path += [str(folder.parent) for folder in path.parents if folder.name == "projects"]
    # mmengine finds the `mmdet::` of a base config through pkg_resources, which setuptools no longer has.
    with mock.patch.multiple("mmengine.config.config", is_installed=_folder, get_installed_path=_folder):
        try:
            config = Config.fromfile(str(path))
        except (OSError, SyntaxError, ImportError) as error:
            raise DetcheckError(f"Cannot read the config {path}: {error.__context__ or error}") from None
    if "model" not in config or not config.get("test_dataloader"):
        raise DetcheckError(f"The config {path} needs a `model` and a `test_dataloader`.")
    entry = _metafile_entry(path)
    results = (each.get("Metrics") or {} for each in entry.get("Results") or () if each.get("Dataset") == "COCO")
    published = {kind: float(each[key]) for each in results for key, kind in PUBLISHED.items() if key in each}
    url = entry.get("Weights")
    return Listed(config, url if isinstance(url, str) else None, published)


def _folder(package: str) -> str | None:
    found = find_spec(package)
    return str(Path(found.origin).parent) if found and found.origin else None


def _packaged(target: str) -> Path:
    """By its name, with or without its folder and suffix."""
    homes = [Path(folder) for folder in map(_folder, PACKAGES) if folder]
    # An editable install may have its configs only beside the package.
    roots = [root if (root := home / ".mim" / "configs").is_dir() else home.parent / "configs" for home in homes]
    files = {path: path.relative_to(root).with_suffix("") for root in roots for path in sorted(root.rglob("*.py"))}
    wanted = Path(target.replace("\\", "/").removeprefix("configs/").removesuffix(".py"))
    fitting = [path for path, name in files.items() if name.parts[-len(wanted.parts) :] == wanted.parts]
    if len(fitting) == 1:
        return fitting[0]
    if fitting:
        raise DetcheckError(f"mmdet:{target} could be {' or '.join(files[each].as_posix() for each in fitting)}.")
    close = difflib.get_close_matches(wanted.name, [name.name for name in files.values()], n=3)
    hint = f" Did you mean {' or '.join(close)}?" if close else ""
    raise DetcheckError(f"{target} is neither a file beside the suite nor a config of mmdet or mmyolo.{hint}")


def _metafile_entry(config: Path) -> dict[str, Any]:
    for folder in config.parents[:2]:
        if (metafile := folder / "metafile.yml").is_file():
            listed = yaml.safe_load(metafile.read_bytes())
            entries = listed.get("Models", ()) if isinstance(listed, dict) else listed or ()
            return next((each for each in entries if Path(each.get("Config", "")).name == config.name), {})
    return {}
