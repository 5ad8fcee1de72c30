"""The results of cases that have no measurement: errors, lack of memory, and cases that a change drops."""

from collections.abc import Sequence
from dataclasses import replace

from detcheck.errors import DeviceBusyError, OutOfMemoryError
from detcheck.gate.conclusion import Concluding
from detcheck.gate.references import entry_digest
from detcheck.gate.session import Plan
from detcheck.measure.speed import timed_batches
from detcheck.measure.worker.service import Service
from detcheck.report import references
from detcheck.report.checks import sentences
from detcheck.report.explanation import Explanation, Finding
from detcheck.store.acceptances import Acceptance
from detcheck.store.checks import Check, Rule
from detcheck.store.results import ErrorResult
from detcheck.verdict import cases
from detcheck.verdict.acceptance import covered
from detcheck.verdict.checks import FAILED


def unmeasured(
    end: Concluding,
    checks: Sequence[Check],
    lines: Sequence[str],
    acceptance: Acceptance | None = None,
    out_of_memory: bool = False,
) -> ErrorResult:
    checks = covered(checks, acceptance)
    fields = end.fields(checks, Explanation([Finding(checks, lines)]), acceptance)
    return ErrorResult(kind=end.case.kind, out_of_memory=out_of_memory, **fields)


def dropped(end: Concluding) -> ErrorResult:
    acceptance = end.session.acceptance(end.case, entry_digest(end.case.model))
    return unmeasured(end, [cases.DROPPED], [references.dropped(end.session.options.against or "")], acceptance)


def ran_out_of_memory(end: Concluding, error: OutOfMemoryError) -> ErrorResult:
    session, case = end.session, end.case
    if error.role != "now" or isinstance(error, DeviceBusyError):
        return unmeasured(end, [FAILED], [str(error)], out_of_memory=error.role == "now")
    hardware, expected = session.hardware(case), session.expects_out_of_memory(case)
    name = hardware.gpu or hardware.runner or hardware.cpu
    slot, plan = session.store.speed(case.model.name, case.batch_size, hardware), _plan(end) if expected else None
    check = cases.out_of_memory(expected, plan is not None and _reference_fits(end, plan), slot.baseline is not None)
    declaration = f'expect_out_of_memory = {{ "{name}" = [{case.batch_size}] }}'
    lines = {
        Rule.FAILED: [str(error), f"If this hardware is too small for it, declare that: {declaration}"],
        Rule.REFERENCE_FITS: [*sentences([check]), str(error)],
        Rule.ONCE_FITTED: [*sentences([check]), f"If that is intended, delete {slot.source}.", str(error)],
        Rule.OUT_OF_MEMORY: [f"It ran out of memory on {name}, as the suite expects."],
    }[check.rule]
    acceptance = plan.acceptance if plan and check.rule == Rule.REFERENCE_FITS else None
    return unmeasured(end, [check], lines, acceptance, out_of_memory=True)


def _plan(end: Concluding) -> Plan | None:
    try:
        return end.session.plan(end.case)
    except OutOfMemoryError:
        return None


def _reference_fits(end: Concluding, plan: Plan) -> bool:
    """Run the reference on the timed batches, so that a change cannot excuse itself by a declaration."""
    session, case, reference, entry = end.session, end.case, plan.counterpart.side, plan.counterpart.entry
    if reference is None or (entry and session.expects_out_of_memory(replace(case, model=entry))):
        return False
    try:
        with reference.server(session.servers).worker(reference.model.settings.hang_timeout) as worker:
            worker.ask(Service.load, reference.spec, case.device.kind)
            for position, batch in enumerate(timed_batches(session.dataset(case.model), case.batch_size)):
                worker.ask(Service.hold, batch)
                worker.ask(Service.time_calls, [position])
    except OutOfMemoryError:
        return False
    return True
