"""A floating-point type: the values that it holds, and the error that it excuses."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from detcheck.data.columns import Floats

EPSILONS = {"float64": 2.0**-52, "float32": 2.0**-23, "float16": 2.0**-10, "bfloat16": 2.0**-7}


@dataclass(frozen=True)
class Precision:
    name: str

    @classmethod
    def of(cls, dtype: Any) -> "Precision":
        name = getattr(dtype, "__name__", str(dtype)).removeprefix("torch.")
        if name not in EPSILONS:
            raise ValueError(f"The dtype {dtype} is not one of {', '.join(EPSILONS)}.")
        return cls(name)

    @property
    def epsilon(self) -> float:
        return EPSILONS[self.name]

    @property
    def is_half(self) -> bool:
        return self.name.endswith("16")

    def held(self, values: Any) -> Floats:
        """Nearby values that the type holds exactly, so that an oracle sees what the function sees."""
        if self.name != "bfloat16":
            return np.asarray(values, np.float64).astype(self.name).astype(np.float64)
        bits = np.array(values, np.float32).view(np.uint32)
        return (bits & np.uint32(0xFFFF0000)).view(np.float32).astype(np.float64)
