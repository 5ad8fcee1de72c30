"""Lending today's adapter, and nothing else, to a revision that has no entry for its model."""

import ast
import shutil
from collections.abc import Collection
from pathlib import Path

from detcheck.errors import DetcheckError
from detcheck.files import read_bytes

DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def lend(todays: Path, theirs: Path, factory: str) -> bool:
    """Make sure that the revision's module `theirs` has the factory. Return whether the whole file is today's.

    A module that the revision has may be the model itself, so it keeps its code and gains only what it lacks.
    """
    if not theirs.exists():
        theirs.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(todays, theirs)
        return True
    if theirs.suffix != ".py" or theirs.is_symlink():
        return False
    old, new = _statements(theirs), _statements(todays)
    present = {name for statement in old for name in _bound(statement)}
    needed, lent = {factory} - present, list[ast.stmt]()
    while more := [statement for statement in new if statement not in lent and _bound(statement) & needed]:
        lent += more
        needed |= {
            node.id for statement in more for node in ast.walk(statement) if isinstance(node, ast.Name)
        } - present
    if lent:
        kept = [_only_importing(statement, needed) for statement in new if statement in lent]
        theirs.write_text(ast.unparse(ast.Module([*old, *kept], [])), "utf-8")
    return False


def holds_a_model(file: Path) -> bool:
    """Say whether a file could shape a model. A package's `__init__.py` that defines nothing cannot."""
    if file.name != "__init__.py":
        return True
    names = {name for statement in _statements(file) for name in _bound(statement)}
    return any(not name.startswith("__") for name in names)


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
