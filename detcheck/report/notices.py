"""What a run has to say beyond its verdicts."""

import shlex
from collections.abc import Iterator, Sequence

from detcheck.report.references import accepted
from detcheck.store.checks import Verdict
from detcheck.store.results import AnyResult, ErrorResult, label
from detcheck.store.run import Run
from detcheck.text import listing
from detcheck.verdict.anchors import past_totals
from detcheck.verdict.runs import Faults


def notices(run: Run) -> Iterator[str]:
    """List what differs from the baselines or the revision's suite without being any case's verdict."""
    looser = (
        ("Looser than the stored budgets: " + ", ".join(each.looser_budgets), each)
        for each in run.results
        if each.looser_budgets
    )
    yield from (f"{text}, for {names}." for text, names in _grouped(looser))
    if run.orphans:
        yield f"These have baselines but have left the suite: {listing(list(run.orphans))}."
    if run.dropped:
        yield f"Not gated, since only the suite of {run.reference} has them: {listing(run.dropped)}."


def references(run: Run) -> Iterator[str]:
    """List the accepted losses, and the cases that were not simply compared with the run's reference."""
    reasons = ((accepted(run.reference or "", each.reason), each) for each in run.results if each.reason)
    others = ((each.notice, each) for each in run.results if each.notice)
    yield from (f"{names}: {text}" for text, names in (*_grouped(reasons), *_grouped(others)))


def faults(found: Faults) -> Iterator[str]:
    if found.empty:
        yield "A run has no cases."
    if found.unfinished:
        yield "A run did not reach its end."
    for status in found.statuses:
        yield f"pytest exited with status {status}, because of another test or assertion."
    if found.idle_machines:
        yield f"Nothing was compared on {listing(found.idle_machines)}: every case ran out of memory."
    if found.other_code:
        yield f"The runs are of different code, so they do not add up. They differ in: {listing(found.other_code)}."


def adoption(run: Run, arguments: Sequence[str]) -> Iterator[str]:
    taken = [each for each in run.results if each.acceptable and each.verdict not in (Verdict.PASS, Verdict.NEW)]
    measured = (each.measured for each in taken if not isinstance(each, ErrorResult) and each.measured)
    command = shlex.join(
        ["detcheck", "accept", *arguments, *(["--reset-anchor"] if any(map(past_totals, measured)) else [])]
    )
    if any(each.acceptance for each in run.results):
        yield f'To let these losses through, with a file for reviewers to see: {command} --reason "why"'
    elif taken or any(each.acceptable and each.looser_budgets for each in run.results):
        yield f"To adopt this run, without measuring again: {command}"
    if unknown := [model for model, state in run.orphans.items() if state is None]:
        yield f"The baselines of {listing(unknown)} name no suite. If none needs them, delete their folders."
    if any(run.orphans.values()):
        yield f"To also delete the baselines that have left the suite: {command} --remove-orphans"


def _grouped(pairs: Iterator[tuple[str, AnyResult]]) -> list[tuple[str, str]]:
    """Return each distinct text with the cases that have it."""
    cases: dict[str, list[str]] = {}
    for text, result in pairs:
        cases.setdefault(text, []).append(label(result))
    return [(text, listing(names, 4)) for text, names in cases.items()]
