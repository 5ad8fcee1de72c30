"""One of Pascal VOC's XML files."""

from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from detcheck.data import cvat
from detcheck.data.coco_json import Xywh
from detcheck.data.paths import portable
from detcheck.data.records import parse_numbers
from detcheck.errors import DetcheckError
from detcheck.files import read_bytes
from detcheck.limits import MAX_BOXES_AN_IMAGE

CORNERS = ("xmin", "ymin", "xmax", "ymax")


class Object(NamedTuple):
    where: str
    name: str
    xywh: Xywh
    difficult: bool
    rotated: bool


class Described(NamedTuple):
    filename: str
    size: list[float]
    objects: list[Object]


def read_file(path: Path) -> Described:
    content = read_bytes(path)
    # Counted before parsing, which takes fourteen times the file's size in memory. UTF-16 has a zero in each letter.
    if (count := content.replace(b"\0", b"").count(b"</object>")) > MAX_BOXES_AN_IMAGE:
        raise DetcheckError(f"{path} has {count:,} objects, past the limit of {MAX_BOXES_AN_IMAGE:,}.")
    try:
        root = ElementTree.fromstring(content)
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise DetcheckError(f"{path} is not valid XML: {error}.") from None
    if root.tag != "annotation":
        raise DetcheckError(f"{path} is not a Pascal VOC file: it starts with <{root.tag}>, not <annotation>.")
    size = parse_numbers(f"{path}, <size>", [_text(root, f"size/{side}") or "0" for side in ("width", "height")])
    # Some tools gather them under <objects>.
    elements = [*root.findall("object"), *root.findall("objects/object")]
    objects = [_read_object(f"{path}, object {at}", each) for at, each in enumerate(elements, start=1)]
    return Described(portable(_text(root, "filename")).name, size, objects)


def _read_object(where: str, element: ElementTree.Element) -> Object:
    tags = {tag: _text(element, tag) for tag in ("name", *(f"bndbox/{corner}" for corner in CORNERS))}
    if missing := [tag for tag, text in tags.items() if not text]:
        raise DetcheckError(f"{where} has no <{missing[0]}>.")
    name, *corners = tags.values()
    left, top, right, bottom = parse_numbers(where, corners)
    if right < left or bottom < top:
        raise DetcheckError(f"{where} has a negative width or height.")
    xywh = left, top, right - left, bottom - top
    attributes = element.find("attributes")
    degrees = 0 if attributes is None else cvat.rotation(_text(attributes, "attribute[name='rotation']/value"))
    difficult = _text(element, "difficult").lower() in ("1", "1.0", "true")
    return Object(where, name, cvat.around_rotated(xywh, degrees) if degrees else xywh, difficult, bool(degrees))


def _text(element: ElementTree.Element, tag: str) -> str:
    return element.findtext(tag, "").strip()
