"""Decoding the next images while the model works on these."""

import itertools
import os
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from detcheck.data.images import ImageFile, Pixels, decode

MOST_THREADS = 8


def decoded_batches(files: Sequence[ImageFile], batch_size: int) -> Iterator[tuple[list[Pixels], Sequence[ImageFile]]]:
    """It holds at most two batches beyond the one in use, or an image for each thread."""
    threads = max(1, min(MOST_THREADS, (os.cpu_count() or 1) - 1))
    with ThreadPoolExecutor(threads) as pool:
        coming = (pool.submit(decode, file) for file in files)
        waiting = deque(itertools.islice(coming, max(2 * batch_size, threads)))
        for start in range(0, len(files), batch_size):
            batch = files[start : start + batch_size]
            images = [waiting.popleft().result() for _ in batch]
            waiting.extend(itertools.islice(coming, batch_size))
            yield images, batch
