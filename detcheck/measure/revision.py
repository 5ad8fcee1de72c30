"""A git revision's files, unpacked away from the user's checkout, and proof that each side runs its own."""

import contextlib
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from detcheck.data.images import ImageFile
from detcheck.errors import DetcheckError
from detcheck.measure.git import Commit
from detcheck.measure.processes import Servers
from detcheck.measure.scratch import scratch_folder
from detcheck.measure.side import Side
from detcheck.measure.worker.fingerprint import is_project_file
from detcheck.measure.worker.origins import Origins, trace_origins
from detcheck.suite import Model

SHOWN_LINES = 5  # git prints one for each file
SOURCE_FOLDERS = ("", "src/", "lib/", "python/", "*/src/")


@dataclass(frozen=True)
class Revision:
    name: str
    tree: Path  # the top of the working tree
    checkout: Path

    def moved(self, path: Path) -> Path:
        """Return where a path of the working tree lies in this revision."""
        if not (path := path.resolve()).is_relative_to(self.tree):
            raise DetcheckError(f"{path} is outside the repository {self.tree}, so {self.name} has no copy of it.")
        return self.checkout / path.relative_to(self.tree)

    def import_paths(self, root: Path) -> list[Path]:
        """Return this revision's counterparts of the folders that the working tree's code is imported from."""
        folders = [root, root / "src", *(Path(entry).resolve() for entry in sys.path)]
        return [self.moved(folder) for folder in folders if is_project_file(folder, self.tree)]

    def link_shared_files(self, now: Model) -> None:
        for written in now.settings.shared_files:
            path = Path(os.path.normpath(replace(now, folder=now.folder.resolve()).path(written)))
            if path.is_relative_to(self.tree):
                _link_what_is_missing(self.checkout / path.relative_to(self.tree), path.resolve())

    def require_own_files(self, now: Model, then: Model) -> None:
        """Refuse a declared file that the revision lacks, or that both sides would read from the same place."""
        current = {now.path(written).resolve() for written in now.declared_files}
        for written in then.declared_files:
            path = then.path(written).resolve()
            if (not path.exists() or path in current) and not _is_shared(path, now):
                raise self._not_held(written, now)

    def watch(self, side: Side, image: ImageFile, servers: Servers, with_libraries: bool) -> Origins:
        """Import, load and call a model in a worker of its own, and return the files that it used."""
        places = str(self.tree), str(self.checkout)
        with tempfile.TemporaryDirectory(dir=self.checkout.parent) as folder:
            (log := Path(folder) / "files").touch()
            server = replace(side, watch=(str(log), *places)).server(servers)
            with contextlib.closing(server), server.worker(side.model.settings.hang_timeout) as worker:
                return worker.ask(trace_origins, side.spec, side.device.kind, image, with_libraries)

    def require_own_code(self, now: Model, theirs: Origins, own: Callable[[], Origins]) -> None:
        """Refuse a reference that used the working tree's files, or the very files that the working tree uses."""
        for file in theirs.working_tree_files:
            if not _is_shared(Path(file), now):
                raise self._not_held(file, now)
        namesakes = (file for name, file in theirs.installed_packages.items() if self._has_package(name))
        if copy := next(iter([*theirs.installed_copies, *namesakes]), None):
            raise DetcheckError(
                f"Both sides would import {copy}, an installed copy of the repository's code. "
                "Install it editable: pip install -e ."
            )
        for file in theirs.outside_files:
            # A file that the working tree's model writes before it reads it is its own.
            if not _is_shared(Path(file), now) and file in own().outside_files and file not in own().written_files:
                raise self._not_held(file, now)

    def _has_package(self, name: str) -> bool:
        patterns = [f"{folder}{name}/__init__.py" for folder in SOURCE_FOLDERS] + [f"src/{name}.py"]
        return any(any(self.checkout.glob(pattern)) for pattern in patterns)

    def _not_held(self, file: str, model: Model) -> DetcheckError:
        return DetcheckError(
            f"The model needs {file}, and {self.name} has no copy of its own: it would be compared with itself.\n"
            f"Commit the file and use a relative path, or give [models.{model.name}] a `build` command that makes "
            "it. If it is the same for every revision, list it under `shared_files`."
        )


@contextlib.contextmanager
def unpacked(commit: Commit) -> Iterator[Revision]:
    with scratch_folder() as folder:
        checkout = folder / commit.tree.name
        try:
            commit.unpack(checkout, index=folder / ".index")
        except (DetcheckError, OSError) as error:
            cause = "\n".join(str(error).splitlines()[:SHOWN_LINES])
            raise DetcheckError(
                f"Cannot unpack {commit.name} in {folder.parent}. If that is full, set TMPDIR.\n{cause}"
            ) from None
        yield Revision(commit.name, commit.tree, checkout)


def _link_what_is_missing(link: Path, original: Path) -> None:
    if link.is_symlink():
        return
    if link.is_dir() and original.is_dir():  # git may hold part of a folder
        for child in original.iterdir():
            _link_what_is_missing(link / child.name, child)
    elif not link.exists():
        try:
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(original)
        except OSError as error:
            raise DetcheckError(f"Cannot link the shared file {original}: {error.strerror}.") from None


def _is_shared(resolved: Path, model: Model) -> bool:
    """A shared folder also shares what the links in it lead to."""
    declared = [model.path(written).resolve() for written in model.settings.shared_files]
    linked = (path.resolve() for folder in declared for path in folder.rglob("*") if path.is_symlink())
    return any(map(resolved.is_relative_to, declared)) or any(map(resolved.is_relative_to, linked))
