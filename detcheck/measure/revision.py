"""A git revision's files, unpacked away from the user's checkout, and proof that each side runs its own."""

import contextlib
import os
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from detcheck.data.images import ImageFile
from detcheck.errors import DetcheckError
from detcheck.files import digest
from detcheck.measure.processes import Servers
from detcheck.measure.scratch import scratch_folder
from detcheck.measure.side import Side
from detcheck.measure.worker.fingerprint import is_project_file
from detcheck.measure.worker.origins import trace_origins
from detcheck.suite import Model

SHOWN_LINES = 5  # git prints one for each file
SUBMODULE_MODE = "160000"
SOURCE_FOLDERS = ("", "src/", "lib/", "python/", "*/src/")


@dataclass(frozen=True)
class Revision:
    name: str
    tree: Path  # the top of the working tree
    checkout: Path

    def moved(self, path: Path) -> Path:
        """Where a path of the working tree lies in this revision."""
        if not (path := path.resolve()).is_relative_to(self.tree):
            raise DetcheckError(f"{path} is outside the repository {self.tree}, so {self.name} has no copy of it.")
        return self.checkout / path.relative_to(self.tree)

    def import_paths(self, root: Path) -> list[Path]:
        """This revision's counterparts of the folders that the working tree's code is imported from."""
        folders = [root, root / "src", *(Path(entry).resolve() for entry in sys.path)]
        return [self.moved(folder) for folder in folders if is_project_file(folder, self.tree)]

    def link_shared_files(self, now: Model, then: Model) -> None:
        for written in now.settings.shared_files:
            link = Path(os.path.normpath(then.path(written)))
            if link.is_relative_to(self.checkout):
                _link_what_is_missing(link, now.path(written).resolve())

    def require_own_files(self, now: Model, then: Model) -> None:
        """Refuse a file that the revision lacks, or that both sides would read from the same place."""
        shared = _shared_paths(now)
        current = {now.path(written).resolve() for written in now.declared_files}
        for written in then.declared_files:
            path = then.path(written).resolve()
            if path not in shared and (not path.exists() or path in current):
                raise self._not_held(written, now)

    def prove_own_code(self, now: Side, then: Side, image: ImageFile, servers: Servers) -> None:
        with then.server(servers).worker(then.model.settings.hang_timeout) as worker:
            places = (str(self.tree), str(self.checkout))
            origins = worker.ask(trace_origins, then.spec, then.device.kind, image, *places)
        shared = _shared_paths(now.model)
        for file in origins.working_tree_files:
            if not any(Path(file).is_relative_to(path) for path in shared):
                raise self._not_held(file, now.model)
        namesakes = (file for name, file in origins.installed_packages.items() if self._has_package(name))
        if copy := next(iter([*origins.installed_copies, *namesakes]), None):
            raise DetcheckError(
                f"Both sides would import {copy}, an installed copy of the repository's code. "
                "Install it editable: pip install -e ."
            )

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
def unpacked(name: str, root: Path) -> Iterator[Revision]:
    tree = Path(_git(root, "rev-parse", "--show-toplevel")).resolve()
    try:
        commit = _git(tree, "rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}")
    except DetcheckError:
        raise DetcheckError(
            f"git knows no revision {name!r}. A clone may have it only as origin/{name}, and a shallow one has to "
            "fetch it first."
        ) from None
    with scratch_folder() as folder:
        checkout = folder / tree.name
        try:
            _unpack(tree, commit, checkout, index=folder / ".index")
        except (DetcheckError, OSError) as error:
            cause = "\n".join(str(error).splitlines()[:SHOWN_LINES])
            raise DetcheckError(
                f"Cannot unpack {name} in {folder.parent}. If that is full, set TMPDIR.\n{cause}"
            ) from None
        yield Revision(name, tree, checkout)


def head_of(folder: Path, ignoring: Path) -> str | None:
    """The commit and, if tracked files differ from it, a digest of how."""
    paths = [":/", *[f":(exclude){ignoring}"] * ignoring.resolve().is_relative_to(folder)]
    try:
        commit = _git(folder, "rev-parse", "--short=12", "HEAD")
        changes = _git(folder, "diff-index", "--patch", "HEAD", "--", *paths)
    except DetcheckError:
        return None
    return f"{commit}+{digest(os.fsencode(changes))[:6]}" if changes else commit


def _unpack(repository: Path, commit: str, target: Path, index: Path) -> None:
    # Unlike a worktree, an index of our own leaves no trace in .git. Unlike an archive, it omits nothing.
    target.mkdir(parents=True, exist_ok=True)
    _git(repository, f"--work-tree={target}", "read-tree", "--no-sparse-checkout", commit, index=index)
    _git(repository, f"--work-tree={target}", "checkout-index", "--all", index=index)
    for entry in _git(repository, "ls-tree", "-rz", commit).split("\0"):
        details, _, path = entry.partition("\t")
        if details.startswith(SUBMODULE_MODE) and (repository / path / ".git").exists():
            _unpack(repository / path, details.split()[2], target / path, index)


def _git(folder: Path, *arguments: str, index: Path | None = None) -> str:
    variables = dict(os.environ) | ({"GIT_INDEX_FILE": str(index)} if index else {})
    try:
        done = subprocess.run(["git", *arguments], cwd=folder, env=variables, capture_output=True)
    except OSError as error:
        raise DetcheckError(f"Comparing against a revision needs git: {error.strerror}.") from None
    if done.returncode:
        raise DetcheckError(f"git failed in {folder}: {os.fsdecode(done.stderr).strip()}")
    return os.fsdecode(done.stdout).rstrip("\r\n")


def _link_what_is_missing(link: Path, original: Path) -> None:
    if link.is_dir() and original.is_dir():  # git may hold part of a folder
        for child in original.iterdir():
            _link_what_is_missing(link / child.name, child)
    elif not os.path.lexists(link):
        try:
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(original)
        except OSError as error:
            raise DetcheckError(f"Cannot link the shared file {original}: {error.strerror}.") from None


def _shared_paths(model: Model) -> set[Path]:
    return {model.path(written).resolve() for written in model.settings.shared_files}
