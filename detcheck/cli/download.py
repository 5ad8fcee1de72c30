"""Fetching COCO val2017, whole or as a class-balanced subset."""

import contextlib
import hashlib
import json
import re
import ssl
import time
import urllib.error
import urllib.request
import zipfile
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from http import HTTPStatus
from http.client import HTTPException
from pathlib import Path
from typing import Any

from detcheck.data.coco import read_truth
from detcheck.data.columns import ImageRecord, Truth
from detcheck.data.images import ImageFile, decode
from detcheck.data.subset import balanced_subset
from detcheck.errors import DetcheckError
from detcheck.files import read_json, replace_file
from detcheck.limits import MAX_FILE_BYTES
from detcheck.locks import held
from detcheck.report.progress import Update

# COCO's own bucket. Under its short name, images.cocodataset.org, it has no valid certificate.
HOME = "https://s3.amazonaws.com/images.cocodataset.org"
SPLIT = "val2017"
ANNOTATIONS = f"annotations/instances_{SPLIT}.json"
ATTEMPTS = 4  # in a row without a new byte
PAUSE_S = 2
PASSING_REFUSALS = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
TIMEOUT_S = 30
CHUNK_BYTES = 2**18
MAX_IMAGE_BYTES = 2**26
CONNECTIONS = 8


@dataclass(frozen=True)
class Archive:
    path: str
    size: int
    sha256: str


ANNOTATION_ARCHIVE = Archive(
    "annotations/annotations_trainval2017.zip",
    252_907_541,
    "113a836d90195ee1f884e704da6304dfaaecff1f023f49b6ca93c4aaae470268",
)
IMAGE_ARCHIVE = Archive(
    f"zips/{SPLIT}.zip", 815_585_330, "4f7e2ccb2866ec5041993c9cf2a952bbed69647b115d0f74da7ce8f4bef82f05"
)


def download(folder: Path, images: int | None, home: str, update: Update) -> int:
    """Return how many images the folder then holds. Running it again resumes, repairs or extends it."""
    if not re.match("https?://", home):
        raise DetcheckError(f"The mirror {home!r} is not an http:// or https:// address.")
    work, target = folder / ".download", folder / ANNOTATIONS

    def refuse(_: int) -> None:
        raise DetcheckError(f"Another download into {folder} is running.")

    try:
        _refuse_foreign(target, work)
        for each in (work, target.parent, folder / SPLIT):
            each.mkdir(parents=True, exist_ok=True)
        with held(work / "lock", refuse):
            return _download(folder, work, images, home.rstrip("/"), update)
    except OSError as error:
        raise DetcheckError(f"Cannot write to {error.filename or folder}: {error.strerror}.") from None


def _download(folder: Path, work: Path, images: int | None, home: str, update: Update) -> int:
    whole = work / Path(ANNOTATIONS).name  # kept, so that a larger subset needs no second archive
    if not whole.exists():
        with _archive(ANNOTATION_ARCHIVE, home, work, update) as archive:
            replace_file(whole, _member(archive, ANNOTATIONS, MAX_FILE_BYTES))
    everything = read_truth(whole)
    truth = everything if images is None else everything.on_images(balanced_subset(everything, images))
    if unsafe := [each.name for each in truth.images if not re.fullmatch(r"\w[\w-]*\.\w+", each.name)]:
        raise DetcheckError(f"{whole} names the image {unsafe[0]!r}, which is not a plain file name.")
    if (folder / ANNOTATIONS).exists() and len(read_truth(folder / ANNOTATIONS).images) > len(truth.images):
        raise DetcheckError(
            f"{folder} already holds more images. To score fewer, set `images = {images}` in the suite."
        )
    pictures = folder / SPLIT
    sound = _each("checking images", partial(_is_sound, pictures), list(truth.images), update)
    missing = [image for image, present in zip(truth.images, sound, strict=True) if not present]
    if 2 * len(missing) > len(everything.images):
        with _archive(IMAGE_ARCHIVE, home, work, update) as archive:
            for done, image in enumerate(missing, start=1):
                # Only members that the annotations name are read, and only to paths made here.
                replace_file(pictures / image.name, _member(archive, f"{SPLIT}/{image.name}", MAX_IMAGE_BYTES))
                update("unpacking images", done, len(missing))
    else:
        _each("fetching images", partial(_fetch_image, home, work, pictures), missing, update)
    # Written last, so that a folder that opens is complete.
    content = whole.read_bytes() if len(truth.images) == len(everything.images) else _reduced(read_json(whole), truth)
    (work / hashlib.sha256(content).hexdigest()).touch()
    replace_file(folder / ANNOTATIONS, content)
    return len(truth.images)


def _refuse_foreign(target: Path, work: Path) -> None:
    if target.exists() and not (work / _sha256(target)).exists():
        raise DetcheckError(f"{target} exists, and is not as this command wrote it. Choose another folder.")


@contextlib.contextmanager
def _archive(archive: Archive, home: str, work: Path, update: Update) -> Iterator[zipfile.ZipFile]:
    path, url = work / Path(archive.path).name, f"{home}/{archive.path}"
    if _size(path) < archive.size:
        _fetch(url, path, archive.size, lambda done: update(f"{path.name}, MB", done // 10**6, archive.size // 10**6))
    update(f"checking {path.name}")
    if _sha256(path) != archive.sha256:
        path.unlink()
        raise DetcheckError(f"{url} does not have COCO's checksum, so it was discarded. Run the command again.")
    with zipfile.ZipFile(path) as opened:
        yield opened
    path.unlink()


def _member(archive: zipfile.ZipFile, name: str, most_bytes: int) -> bytes:
    try:
        if archive.getinfo(name).file_size > most_bytes:
            raise DetcheckError(f"{archive.filename} holds {name} at more than {most_bytes:,} bytes.")
        return archive.read(name)
    except (KeyError, zipfile.BadZipFile, zlib.error):
        raise DetcheckError(f"{archive.filename} does not hold a sound {name}.") from None


def _fetch_image(home: str, work: Path, pictures: Path, image: ImageRecord) -> bool:
    """COCO publishes no checksums of single images, so each must decode in full, at its annotated size."""
    url, path = f"{home}/{SPLIT}/{image.name}", work / image.name
    path.unlink(missing_ok=True)
    _fetch(url, path, MAX_IMAGE_BYTES, lambda _: None)
    if not _is_sound(work, image):
        path.unlink()
        raise DetcheckError(f"{url} is not the image that the annotations describe. Run the command again.")
    path.replace(pictures / image.name)
    return True


def _fetch(url: str, path: Path, most_bytes: int, on_bytes: Callable[[int], None]) -> None:
    """Carries on from what `path` already holds."""
    failures, furthest = 0, _size(path)
    while True:
        try:
            return _fetch_rest(url, path, most_bytes, on_bytes)
        except (urllib.error.URLError, HTTPException, ConnectionError, TimeoutError, ssl.SSLError, ValueError) as error:
            failures, furthest = 1 if _size(path) > furthest else failures + 1, max(furthest, _size(path))
            status = getattr(error, "code", 500)
            if failures == ATTEMPTS or (status < 500 and status not in PASSING_REFUSALS):
                raise DetcheckError(f"Cannot fetch {url}: {error}. Run the command again to resume.") from None
            time.sleep(PAUSE_S * failures)


def _fetch_rest(url: str, path: Path, most_bytes: int, on_bytes: Callable[[int], None]) -> None:
    request = urllib.request.Request(url, headers={"Range": f"bytes={_size(path)}-"} if _size(path) else {})
    with urllib.request.urlopen(request, timeout=TIMEOUT_S) as response:
        with path.open("ab" if response.status == HTTPStatus.PARTIAL_CONTENT else "wb") as file:
            while file.tell() <= most_bytes and (chunk := response.read1(CHUNK_BYTES)):
                file.write(chunk)
                on_bytes(file.tell())
        if _size(path) > most_bytes:
            path.unlink()
            raise DetcheckError(f"{url} is larger than the expected {most_bytes:,} bytes, so it was discarded.")
        if response.length:
            raise ConnectionError("the connection closed early")


def _each(activity: str, work: Callable[[ImageRecord], bool], images: list[ImageRecord], update: Update) -> list[bool]:
    results: list[bool] = []
    pool = ThreadPoolExecutor(CONNECTIONS)
    try:
        for result in pool.map(work, images):
            results.append(result)
            update(activity, len(results), len(images))
    finally:
        pool.shutdown(cancel_futures=True)
    return results


def _is_sound(folder: Path, image: ImageRecord) -> bool:
    try:
        decode(ImageFile(str(folder / image.name), image.size))
    except DetcheckError:
        return False
    return True


def _reduced(coco: dict[str, Any], truth: Truth) -> bytes:
    kept = {image.id for image in truth.images}
    images = [each for each in coco["images"] if each["id"] in kept]
    annotations = [each for each in coco["annotations"] if each["image_id"] in kept]
    return json.dumps(coco | {"images": images, "annotations": annotations}).encode()


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
