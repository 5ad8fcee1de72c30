"""Meeting a model's classes with a data set's, by name."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from detcheck.data.columns import Truth
from detcheck.errors import DetcheckError
from detcheck.text import listing


@dataclass(frozen=True)
class ClassJoin:
    labels: dict[int, int]  # from the model's label to the data set's, for the classes they share
    model_only: list[str]
    data_only: list[str]  # those that have objects, and so score zero
    renamed: list[int]  # the data set's labels that were met by number, and not by name


class ClassNames:
    """Finds a data set's class. Case, and spaces against underscores or hyphens, do not matter."""

    def __init__(self, truth: Truth) -> None:
        self._truth = truth
        self.with_objects = set(np.unique(truth.label[~truth.crowd]).tolist())
        self._alike: dict[str, list[int]] = {}
        for label, name in enumerate(truth.classes):
            self._alike.setdefault(_plain(name), []).append(label)

    def find(self, name: str) -> int | None:
        alike = self._alike.get(_plain(name), [])
        # Roboflow lists an empty parent class, often under the name of a real one.
        alike = [label for label in alike if label in self.with_objects] or alike[:1]
        alike = [label for label in alike if self._truth.classes[label] == name] or alike
        if len(alike) > 1:
            ids = [self._truth.class_ids[label] for label in alike]
            raise DetcheckError(f"The data set's categories {ids} are all named {name!r}. Give each its own name.")
        return alike[0] if alike else None


def join_classes(
    model_classes: Mapping[int, str], truth: Truth, class_map: Mapping[str, str], later: ClassJoin | None = None
) -> ClassJoin:
    """`class_map` renames model classes. Given the join of a `later` version of the model, a label whose name the
    data no longer has means what it does there."""
    _require_known(list(class_map), list(model_classes.values()), "the model")
    _require_known([] if later else list(class_map.values()), truth.classes, "the data set")
    renamed = {_plain(old): new for old, new in class_map.items()}
    names = ClassNames(truth)
    with_objects = names.with_objects
    labels = {}
    for model_label, name in model_classes.items():
        label = names.find(renamed.get(_plain(name), name))
        if label is not None:
            labels[model_label] = label
    unmet, met = model_classes.keys() - labels.keys(), set(labels.values())
    by_number = (
        {own: label for own, label in later.labels.items() if own in unmet and label not in met} if later else {}
    )
    labels |= by_number
    if not with_objects & set(labels.values()):
        raise DetcheckError(
            "The model and the data set have no class in common.\n"
            f"The model has: {listing(list(model_classes.values()))}.\n"
            f"The data set has objects of: {listing([truth.classes[label] for label in sorted(with_objects)])}.\n"
            'Pair them in the suite: class_map = { "model class" = "data set class" }'
        )
    return ClassJoin(
        labels,
        model_only=[name for label, name in model_classes.items() if label not in labels],
        data_only=[truth.classes[label] for label in sorted(with_objects - set(labels.values()))],
        renamed=sorted(with_objects & set(by_number.values())),
    )


def _require_known(names: Sequence[str], known: Sequence[str], owner: str) -> None:
    plain = set(map(_plain, known))
    if unknown := [name for name in names if _plain(name) not in plain]:
        raise DetcheckError(f"class_map names {unknown[0]!r}, but {owner} has only: {listing(known)}.")


@cache
def _plain(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFC", name)).strip().casefold()
