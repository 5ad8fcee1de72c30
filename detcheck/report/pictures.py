"""Boxes drawn over an image, in panels side by side."""

import io
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from PIL import Image, ImageDraw, ImageFont

from detcheck.data.columns import Floats
from detcheck.data.images import ImageFile, decode

EACH_KIND = 3
PANEL = (560, 420)
CAPTION_HEIGHT, GAP = 22, 6
# Okabe and Ito's colours, which stay apart under colour blindness.
TRUTH, MISSED, OLD, NEW, REGION = "#009e73", "#d55e00", "#f0e442", "#56b4e9", "#999999"


class Layer(NamedTuple):
    xywh: Floats
    colour: str
    width: int = 2


@dataclass(frozen=True)
class Picture:
    kind: str  # why it was chosen
    image: str
    jpeg: bytes


def draw(file: ImageFile, panels: Mapping[str, list[Layer]]) -> bytes:
    """`panels` are keyed by their captions."""
    photo = Image.fromarray(decode(file))
    scale = min(PANEL[0] / photo.width, PANEL[1] / photo.height)
    photo = photo.resize((max(1, round(photo.width * scale)), max(1, round(photo.height * scale))), reducing_gap=2)
    step = max(photo.width, PANEL[1]) + GAP
    sheet = Image.new("RGB", (len(panels) * step - GAP, photo.height + CAPTION_HEIGHT), "white")
    for position, (caption, layers) in enumerate(panels.items()):
        pen = ImageDraw.Draw(panel := photo.copy())
        for xywh, colour, width in layers:
            for x, y, across, down in (xywh * scale).clip(-1e4, 1e4).tolist():
                pen.rectangle((x, y, x + max(across, 0), y + max(down, 0)), outline=colour, width=width)
        sheet.paste(panel, (position * step, CAPTION_HEIGHT))
        ImageDraw.Draw(sheet).text((position * step, 3), caption, "black", ImageFont.load_default(14))
    sheet.save(buffer := io.BytesIO(), "JPEG", quality=80, subsampling=0)
    return buffer.getvalue()
