"""Scenes composed from the public-domain and CC0 photographs that ship with scikit-image."""

import random
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

from PIL import Image, ImageEnhance, ImageFilter, ImageOps

Box = tuple[float, float, float, float]  # xyxy pixels

# Model-labelled: the boxes that facebook/detr-resnet-50 gives on each whole photograph, rounded.
SUBJECTS: dict[str, list[tuple[str, Box]]] = {
    "astronaut.png": [("person", (17, 15, 363, 508))],
    "camera.png": [("person", (1, 63, 329, 508))],
    "chelsea.png": [("cat", (0, 0, 427, 300))],
    "coffee.png": [("cup", (172, 18, 411, 287)), ("spoon", (325, 65, 426, 328))],
}
BACKGROUNDS = ("brick.png", "grass.png", "gravel.png", "hubble_deep_field.jpg", "rocket.jpg")
SCENE_SIZES = ((400, 300), (300, 400), (352, 352), (448, 288))
MAX_COVERED_SHARE = 0.1


@dataclass(frozen=True)
class Scene:
    image: Image.Image
    objects: list[tuple[str, Box]]


def compose(seed: str) -> Scene:
    """Paste up to four photographs on a background. The same seed gives the same scene."""
    rng = random.Random(seed)
    width, height = rng.choice(SCENE_SIZES)
    canvas = _background(rng, width, height)
    frames: list[Box] = []
    objects: list[tuple[str, Box]] = []
    for name in rng.choices(list(SUBJECTS), k=rng.randint(3, 4)):
        photograph = _photograph(name)
        for _ in range(20):
            scale = rng.uniform(0.2, 0.7) * min(width, height) / max(photograph.size) * 1.1
            w, h = round(photograph.width * scale), round(photograph.height * scale)
            left, top = rng.randint(0, width - w), rng.randint(0, height - h)
            frame = (left, top, left + w, top + h)
            if all(_covered_share(frame, other) <= MAX_COVERED_SHARE for other in frames):
                break
        else:
            continue
        mirrored = rng.random() < 0.5
        patch = photograph.resize((w, h), Image.Resampling.BICUBIC, reducing_gap=2)
        patch = ImageEnhance.Brightness(patch).enhance(rng.uniform(0.8, 1.2))
        canvas.paste(ImageOps.mirror(patch) if mirrored else patch, (left, top))
        frames.append(frame)
        for label, (x0, y0, x1, y1) in SUBJECTS[name]:
            if mirrored:
                x0, x1 = photograph.width - x1, photograph.width - x0
            objects.append((label, (left + x0 * scale, top + y0 * scale, left + x1 * scale, top + y1 * scale)))
    return Scene(canvas, objects)


@cache
def _photograph(name: str) -> Image.Image:
    with (files("skimage.data") / name).open("rb") as file:
        return Image.open(file).convert("RGB")


def _background(rng: random.Random, width: int, height: int) -> Image.Image:
    photograph = _photograph(rng.choice(BACKGROUNDS))
    zoom, centre = rng.uniform(0, 0.25), (rng.random(), rng.random())
    fitted = ImageOps.fit(photograph, (width, height), Image.Resampling.BILINEAR, zoom, centre)
    tint = Image.new("RGB", fitted.size, (rng.randint(60, 220), rng.randint(60, 220), rng.randint(60, 220)))
    return Image.blend(fitted.filter(ImageFilter.BoxBlur(1)), tint, rng.uniform(0.1, 0.6))


def _covered_share(a: Box, b: Box) -> float:
    """The overlap of two boxes as a share of the smaller one."""
    overlap = max(0, min(a[2], b[2]) - max(a[0], b[0])) * max(0, min(a[3], b[3]) - max(a[1], b[1]))
    return overlap / min((a[2] - a[0]) * (a[3] - a[1]), (b[2] - b[0]) * (b[3] - b[1]))
