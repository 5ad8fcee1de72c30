"""`mmdet:CONFIG`: a model of MMDetection, or of a project built on it."""

from functools import partial
from importlib.util import find_spec

from detcheck.errors import DetcheckError
from detcheck.models.spec import Factory


def factory(target: str) -> Factory:
    # mmcv-lite has the files of compiled mmcv, and would replace them.
    needed = {"mmdet": "mmdet==3.3.0", "mmengine": "mmengine==0.10.7", "mmcv": "mmcv-lite==2.0.1"}
    if absent := [package for module, package in needed.items() if find_spec(module) is None]:
        raise DetcheckError(f"mmdet: models need MMDetection. Install it: pip install {' '.join(absent)}")
    from detcheck.models.mmdet import ops

    kernels = ops.provide()
    from detcheck.models.mmdet.configs import read_config
    from detcheck.models.mmdet.detector import MmdetDetector

    return partial(MmdetDetector, read_config(target), kernels)
