"""What detcheck asks of git. The user's checkout, its index and .git are never changed."""

import os
import subprocess
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from detcheck.errors import DetcheckError
from detcheck.files import digest

SUBMODULE_MODE = "160000"


@dataclass(frozen=True)
class Commit:
    name: str  # as the user typed it
    id: str
    tree: Path  # the top of the working tree

    @classmethod
    def named(cls, name: str, inside: Path) -> "Commit":
        tree = Path(_text(inside, "rev-parse", "--show-toplevel")).resolve()
        try:
            return cls(name, _text(tree, "rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}"), tree)
        except DetcheckError:
            raise DetcheckError(
                f"git knows no revision {name!r}. A clone may have it only as origin/{name}, and a shallow one has to "
                "fetch it first."
            ) from None

    @cached_property
    def files(self) -> set[str]:
        """Its paths, from the top of the tree."""
        return set(_text(self.tree, "ls-tree", "-rz", "--name-only", self.id).split("\0")) - {""}

    def working_files(self) -> set[str]:
        """List the working tree's files that git holds or would add."""
        listed = _text(self.tree, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
        return set(listed.split("\0")) - {""}

    def read(self, path: str) -> bytes:
        return _run(self.tree, "cat-file", "blob", f"{self.id}:{path}")

    def unpack(self, target: Path, index: Path) -> None:
        """Write its files, and those of its initialised submodules, into a folder."""
        # Unlike a worktree, an index of our own leaves no trace in .git. Unlike an archive, it omits nothing.
        target.mkdir(parents=True, exist_ok=True)
        _run(self.tree, f"--work-tree={target}", "read-tree", "--no-sparse-checkout", self.id, index=index)
        _run(self.tree, f"--work-tree={target}", "checkout-index", "--all", index=index)
        for entry in _text(self.tree, "ls-tree", "-rz", self.id).split("\0"):
            details, _, path = entry.partition("\t")
            if details.startswith(SUBMODULE_MODE) and (self.tree / path / ".git").exists():
                Commit(self.name, details.split()[2], self.tree / path).unpack(target / path, index)


def head_of(folder: Path, ignoring: Path) -> str | None:
    """Return the commit and, if tracked files differ from it, a digest of how."""
    paths = [":/", *[f":(exclude){ignoring}"] * ignoring.resolve().is_relative_to(folder)]
    try:
        commit = _text(folder, "rev-parse", "--short=12", "HEAD")
        changes = _text(folder, "diff-index", "--patch", "HEAD", "--", *paths)
    except DetcheckError:
        return None
    return f"{commit}+{digest(os.fsencode(changes))[:6]}" if changes else commit


def _text(folder: Path, *arguments: str) -> str:
    return os.fsdecode(_run(folder, *arguments)).rstrip("\r\n")


def _run(folder: Path, *arguments: str, index: Path | None = None) -> bytes:
    variables = dict(os.environ) | ({"GIT_INDEX_FILE": str(index)} if index else {})
    try:
        done = subprocess.run(["git", *arguments], cwd=folder, env=variables, capture_output=True)
    except OSError as error:
        raise DetcheckError(f"Comparing against a revision needs git: {error.strerror}.") from None
    if done.returncode:
        raise DetcheckError(f"git failed in {folder}: {os.fsdecode(done.stderr).strip()}")
    return done.stdout
