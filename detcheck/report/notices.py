"""What a run has to say beyond its verdicts."""

import shlex
from collections.abc import Iterator, Sequence

from detcheck.report.results import ErrorResult, label
from detcheck.report.run import Run
from detcheck.store.anchors import creep
from detcheck.text import listing
from detcheck.verdict import Verdict


def notices(run: Run) -> Iterator[str]:
    """They stand until they are accepted."""
    cases: dict[tuple[str, ...], list[str]] = {}
    for each in run.results:
        cases.setdefault(each.looser_budgets, []).append(label(each))
    for budgets, names in cases.items():
        if budgets:
            yield f"Looser than the stored budgets: {', '.join(budgets)}, for {listing(names, 4)}."
    if run.orphans:
        yield f"These have baselines but have left the suite: {listing(list(run.orphans))}."
    if run.dropped:
        yield f"Not gated, since only the suite of {run.reference} has them: {listing(run.dropped)}."


def adoption(run: Run, arguments: Sequence[str]) -> Iterator[str]:
    taken = [each for each in run.results if each.acceptable and each.verdict != Verdict.PASS]
    measured = (each.measured for each in taken if not isinstance(each, ErrorResult) and each.measured)
    command = shlex.join(["detcheck", "accept", *arguments]) + " --reset-anchor" * any(
        any(creep(each)) for each in measured
    )
    if taken or any(each.acceptable and each.looser_budgets for each in run.results):
        yield f"To adopt this run, without measuring again: {command}"
    if unknown := [model for model, state in run.orphans.items() if state is None]:
        yield f"The baselines of {listing(unknown)} name no suite. If none needs them, delete their folders."
    if any(run.orphans.values()):
        yield f"To also delete the baselines that have left the suite: {command} --remove-orphans"
