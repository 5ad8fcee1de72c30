"""The reader for a split's label files."""

import os
from array import array
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from detcheck.data.coco_json import Xywh
from detcheck.data.columns import ImageRecord
from detcheck.data.images import upright_size
from detcheck.data.paths import Respeller, visible_files
from detcheck.data.records import Annotations, Box, assemble
from detcheck.data.yolo.places import Places, find_images
from detcheck.data.yolo.rows import Row, enclosing_box, have_keypoints, have_tracker_columns, read_rows
from detcheck.data.yolo.splits import Split
from detcheck.errors import DetcheckError
from detcheck.text import counted

TEXT = {".txt"}
IF_POLYGONS = "If the rows are polygons, add `task: segment` to data.yaml."


def read_annotations(split: Split) -> Annotations:
    places = find_images(split)
    paths, files = places.images, _label_files(places.images)
    folder = Path(os.path.commonpath({path.parent for path in paths}))
    stems_differ = len({path.stem for path in paths}) == len(paths)
    names = [path.relative_to(folder).as_posix() for path in paths]
    sizes = [upright_size(str(path)) for path in paths]
    written = [read_rows(files[path]) if path in files else [] for path in paths]
    if not split.polygons and not split.keypoint_values:
        _refuse_other_columns(written)
    labels = {number: label for label, number in enumerate(split.classes)}
    rows, repeats = _without_repeats(written)
    boxes = [Box(image, _label(row, labels), _box(row, sizes[image], split.keypoint_values)) for image, row in rows]
    images = [
        ImageRecord(path.stem if stems_differ else name, name, size)
        for path, name, size in zip(paths, names, sizes, strict=True)
    ]
    truth = assemble(
        split.source, images, list(split.classes.values()), list(split.classes), boxes, lambda at: rows[at][1].where
    )
    notes = (*places.notes, *_notes(places, files, repeats))
    truth = replace(truth, notes=notes, from_yolo=True, keypoint_values=split.keypoint_values)
    return Annotations(truth, split.source, [folder])


def _label_folders(folder: Path) -> list[Path]:
    """Return where the labels of a folder of images may lie, likeliest first."""
    places = []
    # Ultralytics follows a link to the images before it looks for their labels.
    for each in (folder, folder.resolve()):
        if at := [at for at, part in enumerate(each.parts) if part.lower() in ("images", "jpegimages")]:
            places.append(Path(*each.parts[: at[-1]], "labels", *each.parts[at[-1] + 1 :]))
        places.append(each)
    return list(dict.fromkeys(places))


def _label_files(images: Sequence[Path]) -> dict[Path, Path]:
    respeller, stems = Respeller(), {(image.parent, image.stem) for image in images}
    folders = {
        folder: list(filter(None, map(respeller.find, _label_folders(folder))))
        for folder in {each for each, _ in stems}
    }
    files: dict[Path, Path] = {}
    owners: dict[Path, Path] = {}
    for image in images:
        fitting = filter(None, (respeller.find(folder / f"{image.stem}.txt") for folder in folders[image.parent]))
        # Where a.jpg and A.jpg are two images, a.txt is the first one's.
        own = (each for each in fitting if each.stem == image.stem or (image.parent, each.stem) not in stems)
        if (file := next(own, None)) is not None:
            if owners.setdefault(file, image) != image:
                raise DetcheckError(f"{file} fits both {owners[file].name} and {image.name}.")
            files[image] = file
    return files


def _refuse_other_columns(files: Sequence[Sequence[Row]]) -> None:
    """Refuse long rows that may be something other than polygons."""
    long = [[row for row in rows if len(row.values) > 5] for rows in files]
    for rows in filter(None, long):
        if have_tracker_columns([row.values for row in rows]):
            raise DetcheckError(
                f"{rows[0].where} seems to be a box followed by a score and a track id. Remove those two columns. "
                + IF_POLYGONS
            )
    every = [row for rows in long for row in rows]
    if have_keypoints([row.values for row in every]):
        raise DetcheckError(
            f"{every[0].where} seems to be a box followed by keypoints. Give their `kpt_shape` in data.yaml. "
            + IF_POLYGONS
        )


def _without_repeats(files: Sequence[Sequence[Row]]) -> tuple[list[tuple[int, Row]], list[Row]]:
    """Return each distinct row with its image, and the rows that repeat an earlier one of their file."""
    kept, repeats = [], []
    for image, rows in enumerate(files):
        firsts: dict[object, Row] = {}
        for row in rows:
            if firsts.setdefault((row.number, *array("f", row.values)), row) is row:  # in float32, as Ultralytics
                kept.append((image, row))
            else:
                repeats.append(row)
    return kept, repeats


def _label(row: Row, labels: Mapping[int, int]) -> int:
    if not row.number.is_integer() or int(row.number) not in labels:
        raise DetcheckError(f"{row.where}: there is no class {row.number:g} among the {len(labels)} names.")
    return labels[int(row.number)]


def _box(row: Row, size: tuple[int, int], keypoint_values: int) -> Xywh:
    count = len(row.values)
    if keypoint_values and count not in (4, 4 + keypoint_values):
        raise DetcheckError(f"{row.where} has {count + 1} values, but `kpt_shape` asks for {keypoint_values + 5}.")
    if not keypoint_values and (count < 4 or count % 2):
        raise DetcheckError(f"{row.where} has {count + 1} values, not a class and a box, or a class and a polygon.")
    return enclosing_box(row, row.values[:4] if keypoint_values else row.values, size)


def _notes(places: Places, files: Mapping[Path, Path], repeats: Sequence[Row]) -> Iterator[str]:
    if repeats:
        yield f"Left out: {counted(len(repeats), 'repeated row')}, such as {repeats[0].where}."
    if bare := [image for image in places.images if image not in files]:
        yield f"Scored as empty: {counted(len(bare), 'image')} with no label file, such as {bare[0]}."
    used, respeller = set(files.values()), Respeller()
    folders = filter(None, (respeller.find(_label_folders(folder)[0]) for folder in places.folders))
    present = (path for folder in folders for path in visible_files(folder, TEXT))
    if spare := [path for path in present if path not in used and path.name != "classes.txt"]:
        yield f"Left out: {counted(len(spare), 'label file')} with no image, such as {spare[0]}."
