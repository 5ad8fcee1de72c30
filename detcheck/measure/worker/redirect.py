"""Making a worker, and the helpers that it starts, import a checkout's code in place of the working tree's."""

import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

from detcheck.measure.worker.fingerprint import is_project_file


def redirect_imports(tree: Path, checkout: Path) -> None:
    redirect = _Redirect(tree, checkout)
    sys.path[:] = [str(redirect.moved(Path(entry)) or entry) for entry in sys.path]
    sys.meta_path.insert(0, redirect)
    # A helper starts with a path of its own. PYTHONPATH comes before an editable install there.
    given = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    paths = [str(redirect.moved(Path(entry)) or entry) for entry in given]
    paths += [entry for entry in sys.path if Path(entry).is_relative_to(checkout)]
    os.environ["PYTHONPATH"] = os.pathsep.join(dict.fromkeys(paths))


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
