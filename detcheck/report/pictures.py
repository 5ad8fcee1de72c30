"""Boxes drawn over an image, in panels side by side."""

import io
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from detcheck.data.columns import Floats
from detcheck.data.images import ImageFile, decode

EACH_KIND = 3
PANEL = (560, 420)
MOST_SHRUNK = 1.6  # which leaves COCO's images whole
MOST_FOCUSED = 500
CAPTION_HEIGHT, GAP = 22, 6
# Okabe and Ito's colours, which stay apart under colour blindness.
TRUTH, MISSED, OLD, NEW, REGION = "#009e73", "#d55e00", "#f0e442", "#56b4e9", "#999999"


class Layer(NamedTuple):
    xywh: Floats
    colour: str
    width: int = 2


def draw(file: ImageFile, panels: Mapping[str, list[Layer]], focus: Floats | None = None) -> bytes:
    """`panels` are keyed by their captions. A large image is cut to where most of the `focus` boxes lie."""
    photo, left, top = Image.fromarray(decode(file)), 0, 0
    if focus is not None and len(focus):
        left, top, right, bottom = _window(photo.size, focus[:MOST_FOCUSED])
        photo = photo.crop((left, top, right, bottom))
    scale = min(PANEL[0] / photo.width, PANEL[1] / photo.height)
    photo = photo.resize((max(1, round(photo.width * scale)), max(1, round(photo.height * scale))), reducing_gap=2)
    step = max(photo.width, PANEL[1]) + GAP
    sheet = Image.new("RGB", (len(panels) * step - GAP, photo.height + CAPTION_HEIGHT), "white")
    for position, (caption, layers) in enumerate(panels.items()):
        pen = ImageDraw.Draw(panel := photo.copy())
        for xywh, colour, width in layers:
            for x, y, across, down in ((xywh - np.array([left, top, 0, 0])) * scale).clip(-1e4, 1e4).tolist():
                pen.rectangle((x, y, x + max(across, 0), y + max(down, 0)), outline=colour, width=width)
        sheet.paste(panel, (position * step, CAPTION_HEIGHT))
        ImageDraw.Draw(sheet).text((position * step, 3), caption, "black", ImageFont.load_default(14))
    sheet.save(buffer := io.BytesIO(), "JPEG", quality=80, subsampling=0)
    return buffer.getvalue()


def _window(size: tuple[int, int], focus: Floats) -> list[int]:
    shrunk = max(MOST_SHRUNK, 2 * float(np.median(focus[:, 3])) / PANEL[1])
    extent, centres = np.minimum(size, np.multiply(PANEL, shrunk)), focus[:, :2] + focus[:, 2:] / 2
    near = (abs(centres[:, None] - centres) / extent).max(axis=2) <= 1 / 3
    corner = (centres[near[near.sum(axis=1).argmax()]].mean(axis=0) - extent / 2).clip(0, size - extent)
    return [round(each) for each in (*corner, *(corner + extent))]
