"""Making a worker import a checkout's code in place of the working tree's, and showing that it did."""

import importlib.metadata
import json
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

from detcheck.data.images import ImageFile
from detcheck.measure.worker.fingerprint import imported_files, is_harness, is_project_file
from detcheck.measure.worker.service import Service
from detcheck.models.spec import ModelSpec


@dataclass(frozen=True)
class Origins:
    working_tree_files: list[str]  # those that the model imported or opened
    installed_packages: dict[str, str]  # the file of each top-level module that came from anywhere else
    installed_copies: list[str]  # imported files that pip copied out of the working tree


def redirect_imports(tree: Path, checkout: Path) -> None:
    redirect = _Redirect(tree, checkout)
    sys.path[:] = [str(redirect.moved(Path(entry)) or entry) for entry in sys.path]
    sys.meta_path.insert(0, redirect)


def trace_origins(
    service: Service, spec: ModelSpec, device: str, image: ImageFile, tree: str, checkout: str
) -> Origins:
    """Load and call the model while watching its files. The watch slows a process, so this one is not timed."""
    opened: list[str] = []

    def watch(event: str, arguments: tuple[object, ...]) -> None:
        if event == "open" and isinstance(arguments[0], str | Path):
            opened.append(str(arguments[0]))

    service.hold([image])
    sys.addaudithook(watch)
    service.load(spec, device)
    service.time_calls([0])
    imported = {name: Path(file).resolve() for name, file in imported_files().items()}
    used = {*imported.values(), *(Path(file).resolve() for file in opened.copy())}
    return Origins(
        sorted(str(path) for path in used if is_project_file(path, Path(tree)) and _is_input(path)),
        {
            name: str(path)
            for name, path in imported.items()
            if "." not in name
            and name not in {*sys.stdlib_module_names, "__main__", "__mp_main__"}
            and not is_harness(path)
            and not any(is_project_file(path, Path(side)) for side in (tree, checkout))
        },
        sorted(str(path) for path in _copied_from(Path(tree)) & set(imported.values()) if not is_harness(path)),
    )


def _copied_from(tree: Path) -> set[Path]:
    files = set()
    for package in importlib.metadata.distributions():
        origin = json.loads(package.read_text("direct_url.json") or "{}")
        if f"{origin.get('url')}/".startswith(f"{tree.as_uri()}/") and not origin.get("dir_info", {}).get("editable"):
            files |= {Path(str(file.locate())).resolve() for file in package.files or () if file.suffix == ".py"}
    return files


def _is_input(path: Path) -> bool:
    # Libraries read the metadata that an editable install leaves in the tree.
    return path.is_file() and not any(part.endswith((".egg-info", "__pycache__")) for part in path.parts)


class _Redirect:
    """An import finder for editable installs that point at the working tree by other means than `sys.path`."""

    def __init__(self, tree: Path, checkout: Path) -> None:
        self._tree, self._checkout = tree, checkout

    def moved(self, path: Path) -> Path | None:
        path = path.resolve()
        return self._checkout / path.relative_to(self._tree) if is_project_file(path, self._tree) else None

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        specs = (finder.find_spec(name, path, target) for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, specs), None)
        if spec is None or not spec.has_location or not (spec.origin or "").startswith(str(self._tree)):
            return spec
        assert spec.origin is not None
        if (moved := self.moved(Path(spec.origin))) is None:
            return spec
        folder = moved.parents[1] if moved.stem == "__init__" else moved.parent
        if (found := PathFinder.find_spec(name, [str(folder)])) is None:
            raise ModuleNotFoundError(f"No module named {name!r} in that revision", name=name)
        return found
