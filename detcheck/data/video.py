"""Frames of a video, saved as images so that any model's environment can read them."""

import bisect
import hashlib
from array import array
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from detcheck.errors import DetcheckError
from detcheck.files import digest, refuse_lfs_pointer
from detcheck.limits import check_image_size

SUFFIXES = frozenset(
    (".avi", ".flv", ".h264", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".ts", ".webm", ".wmv")
)


class Frame(NamedTuple):
    number: int
    file: Path
    digest: str  # of the video and the number, since decoders may differ in a pixel's last bit


def evenly(total: int, count: int) -> list[int]:
    """Return the middles of `count` equal parts of a sequence."""
    return [(2 * part + 1) * total // (2 * min(count, total)) for part in range(min(count, total))]


def save_frames(path: Path, count: int, folder: Path) -> tuple[list[Frame], int]:
    """Save up to `count` frames, spread evenly. Also return how many the video has. Only one is in memory at a time."""
    try:
        import av
    except ImportError:
        raise DetcheckError(f"Reading the video {path} needs PyAV: pip install 'detcheck[video]'") from None
    refuse_lfs_pointer(path)
    with path.open("rb") as file:  # an open file cannot name other files or addresses, as a path to a playlist could
        whole, frames = hashlib.file_digest(file, "sha256").digest(), []

        def opened() -> Any:
            file.seek(0)
            container = av.open(file, "r", options={"protocol_whitelist": "none"})
            if not container.streams.video:
                raise DetcheckError(f"{path} has no video stream.")
            return container

        try:
            with opened() as container:
                total, times, keys = _index(container)
            numbers = evenly(total, count)
            with opened() as container:
                decoded = (
                    _at_times(container, [times[at] for at in numbers], keys) if times else _in_turn(container, numbers)
                )
                for number, frame in zip(numbers, decoded, strict=False):
                    check_image_size(f"The video {path}", frame.width, frame.height)
                    image = frame.to_image().rotate(frame.rotation, expand=True)
                    image.save(saved := folder / f"{number}.png", compress_level=1)
                    frames.append(Frame(number, saved, digest(whole, str(number).encode())))
        except (av.FFmpegError, OSError) as error:
            raise DetcheckError(f"Cannot take frames from the video {path}: {error.strerror}.") from None
    if not frames or len(frames) < len(numbers):
        raise DetcheckError(
            f"The video {path} is damaged: only {len(frames)} of {len(numbers)} frames could be decoded."
        )
    return frames, total


def _index(container: Any) -> tuple[int, Sequence[int], Sequence[int]]:
    """Count the frames without decoding them. Where one can seek, also return their times and the key frames'."""
    total, times, keys = 0, array("q"), array("q")
    for packet in container.demux(video=0):
        if packet.size and not packet.is_discard:
            total += 1
            if packet.pts is not None:
                times.append(packet.pts)
                keys.extend([packet.pts] * packet.is_keyframe)
    can_seek = len(times) == total and any(name in container.format.name for name in ("mp4", "matroska"))
    return total, array("q", sorted(times)) if can_seek else (), sorted(keys)


def _in_turn(container: Any, numbers: Sequence[int]) -> Iterator[Any]:
    wanted = set(numbers)
    return (frame for number, frame in enumerate(container.decode(video=0)) if number in wanted)


def _at_times(container: Any, times: Sequence[int], keys: Sequence[int]) -> Iterator[Any]:
    """Jump ahead wherever a key frame lies between one wanted frame and the next."""
    stream = container.streams.video[0]
    frames, passed = container.decode(stream), 1
    for time in times:
        if (reached := bisect.bisect_right(keys, time)) > passed:
            container.seek(keys[reached - 1], stream=stream)
            frames, passed = container.decode(stream), reached
        if (frame := next((each for each in frames if each.pts >= time), None)) is None:
            return
        yield frame
