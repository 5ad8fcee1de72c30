"""Arrays as plain values, since NumPy's own pickles do not cross its versions."""

from typing import Any

import numpy as np


def packed(value: Any) -> Any:
    return (value.dtype.str, value.shape, value.tobytes()) if isinstance(value, np.ndarray) else value


def unpacked(value: Any) -> Any:
    return np.frombuffer(value[2], value[0]).reshape(value[1]) if isinstance(value, tuple) else value
