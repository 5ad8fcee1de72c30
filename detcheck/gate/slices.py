"""The slices that a case is judged on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from detcheck.data.columns import Flags, Truth
from detcheck.data.dataset import Dataset
from detcheck.data.slices import Selector, require_images, select
from detcheck.suite import Settings


@dataclass(frozen=True)
class Slices:
    selectors: Mapping[str, Selector]
    dataset: Dataset

    @classmethod
    def of(cls, dataset: Dataset, own: Settings, suites: Sequence[Settings]) -> "Slices":
        """Gather the slices of all the suites, so that a change cannot drop or narrow the revision's."""
        for name, selector in own.slices.items():
            require_images(name, select(selector, dataset.truth, dataset.image_records), dataset.truth)
        selectors = dict(own.slices)
        for name, selector in (each for suite in suites for each in suite.slices.items()):
            if selector not in selectors.values():
                selectors[f"{name} (the other suite's)" if name in selectors else name] = selector
        return cls(selectors, dataset)

    def on(self, truth: Truth) -> dict[str, Flags]:
        """Flag each slice's images among these, which may be only some of the data set's."""
        members = {name: select(each, truth, self.dataset.image_records) for name, each in self.selectors.items()}
        return {name: flags for name, flags in members.items() if flags.any()}
