"""What speed and accuracy do alike with a stored baseline: carrying its anchors, saving, and what to type next."""

import shlex
from dataclasses import dataclass
from typing import Any, Generic

from detcheck.gate.cases import Case
from detcheck.gate.finding import Finding
from detcheck.gate.session import Session
from detcheck.report.explain import crept, protocol_mismatch
from detcheck.store import anchors
from detcheck.store.folder import Slot
from detcheck.store.format import B
from detcheck.verdict import Verdict
from detcheck.verdict.change import Change
from detcheck.verdict.limits import loosened

REASONS_TO_SAVE = {
    Verdict.REGRESSED: "If this is intended, accept it",
    Verdict.IMPROVED: "The baseline is stale, and would let this gain be lost again. Renew it",
    Verdict.NOT_COMPARABLE: "If this is intended, record it again",
}


@dataclass
class Stored(Generic[B]):
    """One case's dealings with its baseline."""

    session: Session
    slot: Slot[B]
    may_save: bool
    measured: B | None = None

    @property
    def saving(self) -> bool:
        save = self.session.options.save
        return self.may_save and (save == "all" or (save == "new" and self.slot.baseline is None))

    def refusal(self, case: Case, protocol: dict[str, str], command: str) -> Finding | None:
        """Why the baseline cannot be compared with, if it cannot."""
        if (baseline := self.slot.baseline) is None:
            absent = f"There is no baseline at {self.slot.source}."
            return Finding(Verdict.NO_BASELINE, [absent, *self.session.advise_recording(case, command)])
        if baseline.protocol != protocol:
            return Finding(Verdict.NOT_COMPARABLE, [protocol_mismatch(baseline.protocol, protocol)])
        return None

    def settle(self, outcome: Finding, measured: B, change: Change | None = None, packed: bytes | None = None) -> None:
        """Hold what was measured to the anchors, and save it if that was asked for."""
        old = self.slot.baseline
        self.measured = judged = anchors.carried(old, measured, change.estimate if change else 0)
        if self.saving and self.session.options.reset_anchor:
            self.measured = judged = anchors.reset(measured)
        elif change and not self.saving:  # noise alone must not tip a baseline that stands near its total budget
            judged = anchors.carried(old, measured, change.low)
        if past := {each.name for each in anchors.creep(judged)}:
            lines = [crept(each) for each in anchors.creep(self.measured) if each.name in past]
            outcome.join(Finding(Verdict.REGRESSED, lines + ["Nothing was saved."] * self.saving))
        elif self.saving:
            self.session.store.save(self.slot, self.measured, packed)
            overrode = f"Saving overrode the verdict `{outcome.verdict}`. {' '.join(outcome.lines[:1])}".strip()
            outcome.verdict, outcome.lines = Verdict.RECORDED, [] if old is None else [overrode]

    def fields(self, verdict: Verdict, budgets: dict[str, float], sound: bool) -> dict[str, Any]:
        """Of the result. What is `sound` could serve as a baseline."""
        old, undecided = self.slot.baseline, verdict not in (Verdict.RECORDED, Verdict.INCONCLUSIVE)
        return {
            "measured": self.measured,
            "replaces": self.slot.digest,
            "acceptable": sound and undecided and self.may_save and self.measured is not None,
            "looser_budgets": tuple(loosened(old.budgets, budgets) if old and verdict != Verdict.RECORDED else ()),
        }


def advise(session: Session, verdict: Verdict, command: str, stored: Stored[B] | None) -> list[str]:
    """What to type next. `command` runs this case alone against stored baselines."""
    options, lines = session.options, []
    if stored and options.against:
        lines.append(f"The suite of {options.against} lacks this case, so its stored baselines were used.")
    if stored and verdict in REASONS_TO_SAVE:
        past_anchor = stored.measured is not None and any(anchors.creep(stored.measured))
        lines.append(
            f"{REASONS_TO_SAVE[verdict]}: {command} --detcheck-save=all" + " --detcheck-reset-anchor" * past_anchor
        )
    elif verdict in (Verdict.REGRESSED, Verdict.INCONCLUSIVE):
        given = {"against": options.against, "against-python": options.against_python, "save": options.save}
        flags = [shlex.quote(f"--detcheck-{name}={value}") for name, value in given.items() if value]
        if verdict == Verdict.REGRESSED and options.against:
            lines.append(f"The budget of {options.against} holds too. If this is intended, loosen it there first.")
        lines.append(f"To measure this case again: {' '.join([command, *flags])}")
    return lines
