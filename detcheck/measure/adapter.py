"""Lending today's adapter, and nothing else, to a revision that has no entry for its model."""

import ast
import contextlib
import shutil
from collections.abc import Collection, Mapping, Sequence
from difflib import SequenceMatcher
from pathlib import Path
from typing import NamedTuple

from detcheck.errors import DetcheckError
from detcheck.files import read_bytes

DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
ALIKE = 0.7  # the share of their words that two versions of one definition have in common


class Loan(NamedTuple):
    """What a revision got of today's code."""

    file: Path  # in the revision
    whole: bool
    statements: Sequence[ast.stmt]

    @property
    def names(self) -> list[str]:
        return [statement.name for statement in self.statements if isinstance(statement, DEFINITIONS)]


def lend(todays: Path, theirs: Path, factory: str) -> Loan | None:
    """Make sure that the revision's module `theirs` has the factory.

    A module that the revision has may be the model itself, so it keeps its code and gains only what it lacks.
    """
    if not theirs.exists():
        theirs.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(todays, theirs)
        return Loan(theirs, True, _statements(todays) if todays.suffix == ".py" else [])
    if theirs.suffix != ".py" or theirs.is_symlink():
        return None
    old, new = _statements(theirs), _statements(todays)
    present = {name for statement in old for name in _bound(statement)}
    needed, lent = {factory} - present, list[ast.stmt]()
    while more := [statement for statement in new if statement not in lent and _bound(statement) & needed]:
        lent += more
        needed |= {
            node.id for statement in more for node in ast.walk(statement) if isinstance(node, ast.Name)
        } - present
    if not lent:
        return None
    kept = [_only_importing(statement, needed) for statement in new if statement in lent]
    theirs.write_text(ast.unparse(ast.Module([*old, *kept], [])), "utf-8")
    return Loan(theirs, False, kept)


def uses_revision(files: Collection[Path], called: Collection[str], loan: Loan | None) -> bool:
    """Say whether the revision's `files` shaped a model. With lent code, it is not enough that they were imported."""
    if loan is None:
        return any(file.name != "__init__.py" or _defines_something(file) for file in files)
    lent, modules = {(loan.file, name) for name in loan.names}, set(files)
    ran = {(Path(file).resolve(), name) for file, _, name in (each.rpartition(":") for each in called)}
    return any(file.suffix != ".py" for file in files) or any(file in modules for file, _ in ran - lent)


def renamed_from(loan: Loan, modules: Mapping[Path, Path]) -> str | None:
    """Return a function or class of the revision that the change has removed, if lent code is much like it.

    `modules` maps files of the revision to their places in the working tree.
    """
    lent = [ast.unparse(each).split() for each in loan.statements if isinstance(each, DEFINITIONS)]
    for theirs, todays in modules.items():
        kept = {name for statement in (_statements(todays) if todays.is_file() else ()) for name in _bound(statement)}
        with contextlib.suppress(DetcheckError):  # a file that does not parse was no model
            for old in (
                each for each in _statements(theirs) if isinstance(each, DEFINITIONS) and each.name not in kept
            ):
                words = ast.unparse(old).split()
                if any(SequenceMatcher(None, words, new, autojunk=False).ratio() >= ALIKE for new in lent):
                    return old.name
    return None


def _defines_something(file: Path) -> bool:
    return any(not name.startswith("__") for statement in _statements(file) for name in _bound(statement))


def _statements(file: Path) -> list[ast.stmt]:
    try:
        return ast.parse(read_bytes(file)).body
    except (SyntaxError, ValueError) as error:
        raise DetcheckError(f"Cannot parse {file}: {error}.") from None


def _bound(node: ast.AST) -> set[str]:
    """Return the names that a top-level statement gives a value."""
    if isinstance(node, DEFINITIONS):
        return {node.name}
    if isinstance(node, ast.alias):
        return {node.asname or node.name.partition(".")[0]}
    if isinstance(node, ast.Name):
        return {node.id} if isinstance(node.ctx, ast.Store) else set()
    return {name for child in ast.iter_child_nodes(node) for name in _bound(child)}


def _only_importing(statement: ast.stmt, needed: Collection[str]) -> ast.stmt:
    if isinstance(statement, ast.Import | ast.ImportFrom):
        statement.names = [alias for alias in statement.names if not _bound(alias).isdisjoint(needed)]
    return statement
