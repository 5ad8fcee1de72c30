"""Meeting a model's classes with a data set's, by name."""

import json
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache
from itertools import islice
from typing import TypeVar

import numpy as np

from detcheck.data.columns import Truth
from detcheck.errors import DetcheckError
from detcheck.text import listing

Key = TypeVar("Key")

# Darknet's and Pascal VOC's names for COCO's classes. Their pottedplant and diningtable only lack a space.
SYNONYMS = {
    "motorbike": "motorcycle",
    "aeroplane": "airplane",
    "sofa": "couch",
    "tvmonitor": "tv",
    "hairdryer": "hairdrier",
}
SIMILAR = 0.7  # by difflib's ratio
MOST_SUGGESTED = 100
UNKNOWN = "MODEL CLASS"


@dataclass(frozen=True)
class ClassJoin:
    labels: dict[int, int]  # from the model's label to the data set's, for the classes they share
    model_only: list[str]
    data_only: list[str]  # those that have objects, and so score zero
    renamed: list[int]  # the data set's labels that were met by number, and not by name
    suggestion: str  # a class_map for the unmatched names, if both sides have some
    names: tuple[str, ...] = ()  # without labels, the classes that the model's own labels are given


class ClassNames:
    """Finds a data set's class. Case, and spaces against underscores or hyphens, do not matter."""

    def __init__(self, truth: Truth) -> None:
        self._truth = truth
        self.with_objects = set(np.unique(truth.label[~truth.crowd]).tolist())
        self._alike: dict[str, list[int]] = {}
        for label, name in enumerate(truth.classes):
            self._alike.setdefault(plain(name), []).append(label)

    def join(self, names: Mapping[Key, str]) -> dict[Key, int]:
        """Find many classes. A synonym stands in only for a class that none of the names gives outright."""
        labels = {key: label for key, name in names.items() if (label := self.find(name)) is not None}
        met = set(labels.values())
        unmet = {_synonym(name): name for label, name in enumerate(self._truth.classes) if label not in met}
        for key, name in names.items():
            if key not in labels and (label := self.find(unmet.get(_synonym(name), name))) is not None:
                labels[key] = label
        return labels

    def find(self, name: str) -> int | None:
        alike = self._alike.get(plain(name), [])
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
    renamed = {plain(old): new for old, new in class_map.items()}
    names = ClassNames(truth)
    with_objects = names.with_objects
    labels = names.join({label: renamed.get(plain(name), name) for label, name in model_classes.items()})
    unmet, met = model_classes.keys() - labels.keys(), set(labels.values())
    by_number = (
        {own: label for own, label in later.labels.items() if own in unmet and label not in met} if later else {}
    )
    labels |= by_number
    model_only = {label: name for label, name in model_classes.items() if label not in labels}
    data_only = {label: truth.classes[label] for label in sorted(with_objects - set(labels.values()))}
    places = dict(enumerate(sorted(model_classes))) if len(model_classes) == len(truth.classes) else {}
    suggestion = _suggested_map(class_map, model_only, data_only, places)
    if not with_objects & set(labels.values()):
        raise DetcheckError(
            "The model and the data set have no class in common.\n"
            f"The model has: {listing(list(model_classes.values()))}.\n"
            f"The data set has objects of: {listing([truth.classes[label] for label in sorted(with_objects)])}.\n"
            + suggestion
        )
    return ClassJoin(
        labels,
        model_only=list(model_only.values()),
        data_only=list(data_only.values()),
        renamed=sorted(with_objects & set(by_number.values())),
        suggestion=suggestion,
    )


def own_classes(model_classes: Mapping[int, str], class_map: Mapping[str, str]) -> ClassJoin:
    """Keep all of a model's classes, for data that has none. Labels that share a name become one class."""
    _require_known(list(class_map), list(model_classes.values()), "the model")
    renamed = {plain(old): new for old, new in class_map.items()}
    named = {label: renamed.get(plain(name), name) for label, name in model_classes.items()}
    names = {plain(name): name for name in named.values()}
    places = {name: place for place, name in enumerate(names)}
    return ClassJoin(
        {label: places[plain(name)] for label, name in named.items()}, [], [], [], "", tuple(names.values())
    )


def _suggested_map(
    class_map: Mapping[str, str], model_only: Mapping[int, str], data_only: Mapping[int, str], places: Mapping[int, int]
) -> str:
    """Pair each unmatched class with a similar name, or else with the model's class in the same place."""
    if not (model_only and data_only):
        return ""
    pairs, free = dict(class_map), {plain(name): name for name in model_only.values()}
    wanted = dict(islice(data_only.items(), MOST_SUGGESTED))
    for label, name in list(wanted.items()):
        for close in get_close_matches(plain(name), free, 1, SIMILAR):
            pairs[free.pop(close)] = wanted.pop(label)
    for label in list(wanted):
        own = plain(model_only.get(places.get(label, -1), ""))
        if own in free or len(free) == len(wanted) == 1:
            pairs[free.pop(own if own in free else next(iter(free)))] = wanted.pop(label)
    blanks = {f"{UNKNOWN} {at}": name for at, name in enumerate(islice(wanted.values(), len(free)), start=1)}
    quoted = ([json.dumps(name, ensure_ascii=False) for name in pair] for pair in (pairs | blanks).items())
    advice = f"put its own names for {UNKNOWN}, " if blanks else ""
    return (
        f"If the model has these classes under other names, {advice}check each pair and add this to its suite entry:\n"
        f"class_map = {{ {', '.join(map(' = '.join, quoted))} }}"
    )


def _require_known(names: Sequence[str], known: Sequence[str], owner: str) -> None:
    spellings = set(map(plain, known))
    if unknown := [name for name in names if plain(name) not in spellings]:
        raise DetcheckError(f"class_map names {unknown[0]!r}, but {owner} has only: {listing(known)}.")


def _synonym(name: str) -> str:
    joined = re.sub(r" (?=.)", "", plain(name))
    return SYNONYMS.get(joined, joined)


@cache
def plain(name: str) -> str:
    """Return a class's name without what does not tell classes apart."""
    return re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFC", name).strip(" \t_")).casefold()
