"""The object behind the `contract` fixture: the contracts, on the kernels that the suite's models would use."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import pytest
from scipy.optimize import linear_sum_assignment

from detcheck.contracts import assignment, coco, iou, nms
from detcheck.contracts.precision import Precision
from detcheck.contracts.runner import Interrupted, Kernel, Property, verify
from detcheck.errors import DetcheckError
from detcheck.gate.session import Session
from detcheck.measure.device_lock import device_lock
from detcheck.measure.hardware import Device
from detcheck.measure.processes import Server
from detcheck.measure.side import Side, python_of
from detcheck.measure.worker.arrays import packed, unpacked
from detcheck.measure.worker.service import Service
from detcheck.metrics.from_json import coco_metric
from detcheck.ops.assignment import assign
from detcheck.suite import Model, Settings
from detcheck.verdict import cases

KERNELS = "python:detcheck.measure.worker.kernels:Kernels"
ON_DEVICE = {"iou": iou.properties, "nms": nms.properties, "batched_nms": nms.class_properties}
ON_HOST = ("assignment", "coco")

Subject = tuple[str, Sequence[Property], Kernel]


@dataclass(frozen=True)
class ContractCase:
    id: str
    name: str
    device: Device
    python: str


def contract_cases(session: Session) -> list[ContractCase]:
    """For each device, in each environment that holds a model."""
    pythons = {python_of(model): model.name for model in reversed(session.models.values())}
    on_devices = [
        ContractCase(f"{name}-{device.label}" + f"-{model}" * (python != sys.executable), name, device, python)
        for python, model in pythons.items()
        for device in session.catalogue.devices
        for name in ON_DEVICE
    ]
    return on_devices + [ContractCase(name, name, Device("cpu"), sys.executable) for name in ON_HOST]


class Contract:
    def __init__(self, session: Session, case: ContractCase, item: pytest.Item) -> None:
        self._session, self._case, self._item = session, case, item

    def assert_holds(self) -> list[str]:
        """Fail unless every kernel of this kind keeps its contract. Return their names."""
        checked, problems, interrupted = [], [], False
        try:
            with device_lock(self._case.device, lambda: None):
                for name, properties, kernel in self._on_host() if self._case.name in ON_HOST else self._on_device():
                    checked.append(name)
                    try:
                        verify(properties, kernel)
                    except AssertionError as error:
                        problems.append(f"{name} breaks its contract.\n{error}")
        except (DetcheckError, Interrupted) as error:
            problems.append("".join(f"While checking {name}: " for name in checked[-1:]) + str(error))
            interrupted = True
        if not (checked or problems):
            pytest.skip(f"{self._case.python} has no torchvision, and so none of these kernels.")
        verdict = cases.contract(bool(problems), interrupted)
        self._item.user_properties += [("verdict", str(verdict)), ("kernels", ", ".join(checked))]
        if problems:
            pytest.fail(f"{verdict}: " + "\n\n".join(problems), pytrace=False)
        return checked

    def _on_host(self) -> Iterator[Subject]:
        if self._case.name == "coco":
            yield "detcheck's COCO metric", coco.properties(masks=False), coco_metric
            return
        for name, function in (
            ("scipy's linear_sum_assignment", linear_sum_assignment),
            ("detcheck.ops.assign", assign),
        ):
            yield (
                name,
                assignment.properties(Precision("float64")),
                partial(assignment.call_on_array, function, "float64"),
            )

    def _on_device(self) -> Iterator[Subject]:
        case, session = self._case, self._session
        session.catalogue.require_devices()
        settings, root = Settings(source=KERNELS), session.options.root
        side = Side(Model("kernels", settings, root), root, case.device, case.python, session.options.import_paths)
        with side.server(session.servers).worker(settings.hang_timeout) as worker:
            worker.ask(Service.load, side.spec, case.device.kind)
            listed = worker.ask(Service.invoke, "listed", case.name)
            for name, dtype in listed:
                yield (
                    f"{name} in {dtype}",
                    ON_DEVICE[case.name](Precision(dtype)),
                    partial(_remotely, worker, name, dtype),
                )
            if listed:
                worker.ask(Service.confirm_device)


def _remotely(worker: Server, name: str, dtype: str, *arguments: Any) -> Any:
    try:
        reply = worker.ask(Service.invoke, "__call__", name, dtype, *map(packed, arguments))
    except DetcheckError as error:
        raise Interrupted(str(error)) from None
    if isinstance(reply, str):
        raise AssertionError(reply)
    return unpacked(reply)
