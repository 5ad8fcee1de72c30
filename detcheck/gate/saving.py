"""What speed and accuracy do alike: choosing to save, and advising what to type next."""

import shlex
from collections.abc import Sequence

from detcheck.gate.session import Case, Session
from detcheck.report.explain import protocol_mismatch
from detcheck.store.folder import Slot
from detcheck.store.format import B
from detcheck.verdict import Verdict

REASONS_TO_SAVE = {
    Verdict.REGRESSED: "If this is intended, accept it",
    Verdict.IMPROVED: "The baseline is stale, and would let this gain be lost again. Renew it",
    Verdict.NOT_COMPARABLE: "If this is intended, record it again",
}


def will_save(session: Session, slot: Slot[B]) -> bool:
    return session.options.save == "all" or (session.options.save == "new" and slot.baseline is None)


def refusal(
    session: Session, case: Case, slot: Slot[B], protocol: dict[str, str], command: str
) -> tuple[Verdict, list[str]] | None:
    """Why the slot's baseline cannot be compared with, if it cannot."""
    if slot.baseline is None:
        return Verdict.NO_BASELINE, [
            f"There is no baseline at {slot.source}.",
            *session.advise_recording(case, command),
        ]
    if slot.baseline.protocol != protocol:
        return Verdict.NOT_COMPARABLE, [protocol_mismatch(slot.baseline.protocol, protocol)]
    return None


def overridden(verdict: Verdict, explanation: Sequence[str]) -> list[str]:
    if verdict == Verdict.NO_BASELINE:
        return []
    return [f"Saving overrode the verdict `{verdict}`. {' '.join(explanation[:1])}".strip()]


def advise(session: Session, verdict: Verdict, command: str, stored: bool) -> list[str]:
    """What to type next. `command` runs this case alone against stored baselines."""
    options, lines = session.options, []
    if stored and options.against:
        lines.append(f"The suite of {options.against} lacks this case, so its stored baselines were used.")
    if stored and verdict in REASONS_TO_SAVE:
        lines.append(f"{REASONS_TO_SAVE[verdict]}: {command} --detcheck-save=all")
    elif verdict in (Verdict.REGRESSED, Verdict.INCONCLUSIVE):
        given = {"against": options.against, "against-python": options.against_python, "save": options.save}
        flags = [shlex.quote(f"--detcheck-{name}={value}") for name, value in given.items() if value]
        lines.append(f"To measure this case again: {' '.join([command, *flags])}")
    return lines
