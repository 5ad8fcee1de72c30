"""Which losses against a revision can be accepted, and what an acceptance covers."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from detcheck.store.acceptances import Acceptance
from detcheck.store.checks import Check, Rule, Verdict
from detcheck.verdict.checks import ROUNDING, passes, worst

ACCEPTABLE = (Verdict.REGRESSED, Verdict.DROPPED, Verdict.NOT_COMPARABLE)
JITTER_POINTS = 0.01  # the last digit that is shown; scores on a GPU can differ by less from run to run
MEMORY_JITTER = 0.02
TIMED = (Rule.TIME, Rule.SPEEDUP)


def in_force(blank: Acceptance, written: Iterable[Acceptance], merged: Sequence[Acceptance]) -> Acceptance:
    """Return the written acceptance that is bound to the same case and reference as `blank`, or else `blank`.

    One that the revision already holds, in `merged`, let an earlier change through and is used up.
    """
    bound = [
        acceptance
        for acceptance in written
        if (acceptance.suite, acceptance.case) == (blank.suite, blank.case)
        and (acceptance.commit == blank.commit or acceptance.reference == blank.reference)
        and acceptance not in merged
    ]
    if not bound:
        return blank
    newest = max(bound, key=lambda acceptance: acceptance.reference == blank.reference)
    return replace(blank, reason=newest.reason, losses=newest.losses)


def accepted(check: Check, acceptance: Acceptance | None) -> Check | None:
    """Return the accepted loss that is of the same thing as this check, if there is one."""
    return next((loss for loss in (acceptance.losses if acceptance else ()) if _key(loss) == _key(check)), None)


def covered(checks: Iterable[Check], acceptance: Acceptance | None) -> list[Check]:
    """Mark the failures that can be accepted, and let those through that have been."""
    return [check if acceptance is None else _covered(check, acceptance) for check in checks]


def proposed(checks: Sequence[Check], acceptance: Acceptance | None) -> Acceptance | None:
    """Return the acceptance, still without a reason, that would let these checks' losses through."""
    unclear = any(check.verdict in (Verdict.ERROR, Verdict.INCONCLUSIVE) for check in checks)
    losses = [check for check in checks if check.acceptable]
    if acceptance is None or unclear or not losses or passes(worst(losses)):
        return None
    plain = (replace(check, verdict=Verdict.ACCEPTED, acceptable=False, accepted_loss=None) for check in losses)
    return replace(acceptance, reason="", losses=tuple(plain))


def joined(first: Acceptance, second: Acceptance) -> Acceptance:
    """Return one acceptance for two measurements of a case, such as on two machines, with the larger of each loss."""
    by_size = sorted((*first.losses, *second.losses), key=lambda check: check.loss or 0)
    return replace(first, losses=tuple({_key(check): check for check in by_size}.values()))


def _covered(check: Check, acceptance: Acceptance) -> Check:
    earlier = accepted(check, acceptance)
    if earlier is None or check.verdict not in ACCEPTABLE or check.rule in TIMED:  # speed.py applies those itself
        return replace(check, acceptable=check.verdict in (*ACCEPTABLE, Verdict.ACCEPTED))
    if check.loss is None or earlier.loss is None:
        within = check.subjects == earlier.subjects
    else:
        jitter = {Rule.MEMORY: MEMORY_JITTER, Rule.SIZE: ROUNDING}.get(check.rule, JITTER_POINTS)
        within = check.loss <= earlier.loss + jitter
    verdict = Verdict.ACCEPTED if within else check.verdict
    return replace(check, verdict=verdict, acceptable=True, accepted_loss=earlier.loss)


def _key(check: Check) -> tuple[object, ...]:
    return check.rule, check.name, check.parent, check.scored_as_revision
