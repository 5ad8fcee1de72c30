"""A revision's suite, and which of its entries each of today's models continues."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from detcheck.errors import DetcheckError
from detcheck.measure.git import Commit
from detcheck.suite import Model, parse_suite


@dataclass(frozen=True)
class EarlierSuite:
    """Its models' folder is where the file lay in the working tree."""

    commit: Commit
    models: Mapping[str, Model]  # empty if the revision has no such suite
    entries: Mapping[str, Model]  # by the name of today's model that each is compared with
    successors: Mapping[str, str]  # today's name for each of its models that is still there

    @classmethod
    def read(cls, commit: Commit, suite: Path, todays: Mapping[str, Model]) -> "EarlierSuite":
        models = _models(commit, suite.resolve(), todays)
        entries = {name: models[name] for name in todays if name in models}
        successors = {name: name for name in entries}
        gone = [model for name, model in models.items() if name not in todays]
        added = [model for name, model in todays.items() if name not in models]
        pairs = [(old, new) for old in gone for new in added if old.settings.source == new.settings.source]
        for old, new in sorted(pairs, key=lambda pair: _distance(*pair)):
            if old in gone and new.name not in entries:
                gone.remove(old)
                entries[new.name] = old
                if _distance(old, new) == 0:  # with other keys too, it may be another model in this one's place
                    successors[old.name] = new.name
        return cls(commit, models, entries, successors)

    def dropped(self, todays: Mapping[str, Model], kind: str) -> list[tuple[Model, int]]:
        """Return the entry and batch size of each "speed" or "accuracy" case that today's suite lacks."""
        cases = []
        for name, model in self.models.items():
            successor = todays.get(self.successors.get(name, ""))
            kept = successor.batch_sizes(kind) if successor else ()
            named = replace(model, name=successor.name) if successor else model
            cases += [(named, size) for size in model.batch_sizes(kind) if size not in kept]
        return cases


def _models(commit: Commit, suite: Path, todays: Mapping[str, Model]) -> dict[str, Model]:
    if not suite.is_relative_to(commit.tree):
        raise DetcheckError(f"{suite} is outside the repository {commit.tree}, so {commit.name} has no copy of it.")
    if (path := suite.relative_to(commit.tree).as_posix()) in commit.files:
        try:
            return parse_suite(commit.read(path), suite)
        except DetcheckError as error:
            raise DetcheckError(f"In {commit.name}: {error}") from None
    # It may have moved, or be a copy of a suite that is still there. Take the one that is most like it.
    sources, moved = {model.settings.source for model in todays.values()}, []
    entries = {(name, model.settings.source) for name, model in todays.items()}
    for path in sorted(path for path in commit.files if path.endswith(".toml")):
        with contextlib.suppress(DetcheckError):
            models = parse_suite(commit.read(path), commit.tree / path)
            if (commit.tree / path).exists():  # its other models have not been dropped
                models = {name: model for name, model in models.items() if (name, model.settings.source) in entries}
            moved += [models] if models else []

    def likeness(models: Mapping[str, Model]) -> int:
        return sum((name in todays) + (model.settings.source in sources) for name, model in models.items())

    return max(moved, key=likeness, default={})


def _distance(old: Model, new: Model) -> int:
    """Count the keys in which two entries differ."""
    first, second = old.behaviour, new.behaviour
    return 0 if old.runs_like(new) else sum(first.get(key) != second.get(key) for key in first.keys() | second.keys())
