"""A variant's ONNX graphs: made once in a run, and then opened by each of its processes."""

import shutil
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from detcheck.data.images import ImageFile, decode
from detcheck.models.onnx.detector import OnnxDetector
from detcheck.models.spec import Conversion, Detector
from detcheck.models.variants import networks_of


def make(detector: Detector, plan: Conversion, examples: Sequence[ImageFile], device: str) -> None:
    """`detector` is on the CPU. The examples lend the exporter their shapes, and nothing of them is kept."""
    feeders: list[Callable[[ImageFile], dict[str, Any]]]
    if isinstance(detector, OnnxDetector):
        sources, feeders = [Path(detector.path)], [partial(_feeds_of_graph, detector)]
    else:
        from detcheck.models.variants.export import export

        networks = networks_of(detector, to_export=True)
        sources = [Path(plan.exports) / f"{position}.onnx" for position in range(len(networks))]
        feeders = [partial(_feeds_of_network, network, detector) for network in networks]
        for network, path in zip(networks, sources, strict=True):
            if not path.with_suffix(".signature").exists():  # variants of one parent share its export
                export(network, detector, [decode(each) for each in examples], path)
    if plan.quantised is None:
        return
    from detcheck.models.variants.quantise import quantise

    for position, (source, feeder) in enumerate(zip(sources, feeders, strict=True)):
        target = Path(plan.quantised) / f"{position}.onnx"
        quantise(source, target, [partial(feeder, each) for each in plan.calibration], plan.percentile, device)
        if not isinstance(detector, OnnxDetector):
            shutil.copy(source.with_suffix(".signature"), target.parent)


def install(detector: Detector, plan: Conversion, device: str) -> list[tuple[Any, Path]]:
    """Return each torch network that was replaced, with its graph."""
    folder, int8 = Path(plan.quantised or plan.exports), plan.quantised is not None
    if isinstance(detector, OnnxDetector):
        detector.open(str(folder / "0.onnx"), int8)
        return []
    from detcheck.models.variants.exported import Exported

    replaced = [(each, folder / f"{at}.onnx") for at, each in enumerate(networks_of(detector, to_export=True))]
    for network, path in replaced:
        network.forward = Exported(path, device, int8)
    return replaced


def _feeds_of_graph(detector: OnnxDetector, image: ImageFile) -> dict[str, Any]:
    return detector.preprocess([decode(image)] * (detector.inputs.batch_size or 1))[0]


def _feeds_of_network(network: Any, detector: Detector, image: ImageFile) -> dict[str, Any]:
    from detcheck.models.variants.export import arguments_of
    from detcheck.models.variants.exported import input_name, split

    tensors = split(arguments_of(network, detector, [decode(image)]))[0]
    return {input_name(position): each.numpy(force=True) for position, each in enumerate(tensors)}
