"""What speed and accuracy say alike about stored baselines."""

from collections.abc import Sequence

from detcheck.gate.session import Session
from detcheck.store.folder import Slot
from detcheck.store.format import B
from detcheck.verdict import Verdict


def will_save(session: Session, slot: Slot[B]) -> bool:
    return session.options.save == "all" or (session.options.save == "new" and slot.baseline is None)


def overridden(verdict: Verdict, explanation: Sequence[str]) -> list[str]:
    if verdict == Verdict.NO_BASELINE:
        return []
    return [f"Saving overrode the verdict `{verdict}`. {' '.join(explanation[:1])}".strip()]


def advise_saving(verdict: Verdict, command: str) -> list[str]:
    reasons = {
        Verdict.REGRESSED: "If this is intended, accept it",
        Verdict.IMPROVED: "The baseline is stale, and would let this gain be lost again. Renew it",
        Verdict.NOT_COMPARABLE: "If this is intended, record it again",
    }
    return [f"{reasons[verdict]}: {command} --detcheck-save=all"] if verdict in reasons else []
