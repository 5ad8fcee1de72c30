"""What LVIS adds to a COCO file: which classes were checked in each image, and how frequent each class is."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from detcheck.data.coco_json import Category, Image
from detcheck.data.columns import Id, Truth
from detcheck.errors import DetcheckError

FREQUENCIES = ("r", "c", "f")  # rare, common and frequent


def with_its_fields(path: Path, truth: Truth, images: Sequence[Image], categories: Sequence[Category]) -> Truth:
    """Add LVIS's fields, if the file has them. `images` and `categories` are in the truth's order."""
    if all(each.neg_category_ids is None for each in images):
        return truth
    if bare := [each for each in images if None in (each.neg_category_ids, each.not_exhaustive_category_ids)]:
        raise DetcheckError(
            f"{path}: image {bare[0].id!r} lacks `neg_category_ids` or `not_exhaustive_category_ids`. "
            "In an LVIS file every image has both."
        )
    if odd := [each for each in categories if each.frequency not in (*FREQUENCIES, None)]:
        raise DetcheckError(f"{path}: the `frequency` of category {odd[0].id!r} is not r, c or f.")
    labels = {str(number): label for label, number in enumerate(truth.class_ids)}

    def known(ids: Sequence[Id] | None) -> tuple[int, ...]:
        return tuple(labels[str(each)] for each in ids or () if str(each) in labels)

    records = (
        replace(record, absent=known(own.neg_category_ids), incomplete=known(own.not_exhaustive_category_ids))
        for record, own in zip(truth.images, images, strict=True)
    )
    return replace(truth, images=tuple(records), frequencies=tuple(each.frequency for each in categories))
