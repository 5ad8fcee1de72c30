"""Running out of memory as a case's result."""

from detcheck.errors import DeviceBusyError, OutOfMemoryError
from detcheck.gate.cases import Case
from detcheck.gate.finding import Finding
from detcheck.gate.session import Session
from detcheck.measure.speed import timed_batches
from detcheck.measure.worker.service import Service
from detcheck.verdict import Verdict


def out_of_memory(session: Session, case: Case, error: OutOfMemoryError) -> Finding:
    if error.role != "now" or isinstance(error, DeviceBusyError):
        return Finding(Verdict.ERROR, [str(error)])
    hardware = session.hardware(case)
    name = hardware.gpu or hardware.runner or hardware.cpu
    if not session.expects_out_of_memory(case):
        declaration = f'expect_out_of_memory = {{ "{name}" = [{case.batch_size}] }}'
        return Finding(
            Verdict.ERROR, [str(error), f"If this hardware is too small for it, declare that: {declaration}"]
        )
    if _reference_fits(session, case):
        return Finding(Verdict.REGRESSED, ["It ran out of memory, where the reference does not.", str(error)])
    if (slot := session.store.speed(case.model.name, case.batch_size, hardware)).baseline is not None:
        fitted = f"It ran out of memory, where it once fitted. If that is intended, delete {slot.source}."
        return Finding(Verdict.REGRESSED, [fitted, str(error)])
    return Finding(Verdict.OUT_OF_MEMORY, [f"It ran out of memory on {name}, as the suite expects."])


def _reference_fits(session: Session, case: Case) -> bool:
    """So that a change cannot excuse itself."""
    if not (session.options.against or session.options.against_python):
        return False
    try:
        _, reference = session.sides(case)
        if reference is None or (
            session.options.against
            and session.expects_out_of_memory(Case(reference.model, case.batch_size, case.device))
        ):
            return False
        files = session.dataset(case.model).files
        with reference.server(session.servers).worker(reference.model.settings.hang_timeout) as worker:
            worker.ask(Service.load, reference.spec, case.device.kind)
            for position, batch in enumerate(timed_batches(len(files), case.batch_size)):
                worker.ask(Service.hold, [files[image] for image in batch])
                worker.ask(Service.time_calls, [position])
    except OutOfMemoryError:
        return False
    return True
