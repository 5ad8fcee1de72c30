"""What every case does once it is judged: save if asked, reach the verdict, and say what to type next."""

import difflib
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic

from detcheck.gate.cases import Case
from detcheck.gate.session import Plan, Session
from detcheck.report import explanation, references
from detcheck.report.checks import sentences
from detcheck.report.explanation import Explanation, Finding
from detcheck.store.acceptances import Acceptance
from detcheck.store.baselines import B
from detcheck.store.checks import Check, Rule, Verdict
from detcheck.store.folder import Slot, model_of
from detcheck.verdict import anchors
from detcheck.verdict.acceptance import proposed
from detcheck.verdict.budgets import Budgets
from detcheck.verdict.checks import passes, worst
from detcheck.verdict.saving import asked_to_save, settle

VARIANT_NOT_SAVED = (
    "A variant past a budget against its parent is never saved. Mend it, or change that budget in the suite."
)


@dataclass(frozen=True)
class Judged(Generic[B]):
    """A case's measurement, and what its checks found."""

    measured: B
    own: Finding  # against its reference
    others: Sequence[Finding]  # against its parent, or as the revision scores it
    changes: Sequence[str]  # of what is under test
    notes: Sequence[str]
    notes_on_saving: Sequence[str] = ()
    packed_detections: bytes | None = None


@dataclass(frozen=True)
class Concluding:
    session: Session
    case: Case
    command: str  # that runs this case alone against stored baselines

    def is_saving(self, slot: Slot[B] | None) -> bool:
        return slot is not None and asked_to_save(self.session.options.save, slot.baseline)

    def measured(self, plan: Plan, slot: Slot[B] | None, judged: Judged[B]) -> dict[str, Any]:
        """Save the measurement if that was asked for and is allowed, and return the fields of the case's result."""
        findings, advice, stored = [judged.own, *judged.others], list[str](), dict[str, Any]()
        checks = [check for finding in findings for check in finding.checks]
        if slot is not None:
            settled = settle(
                checks, slot.baseline, judged.measured, self.is_saving(slot), self.session.options.reset_anchor
            )
            if settled.to_save is not None:
                self.session.store.save(slot, settled.to_save, judged.packed_detections)
                lines = [*explanation.overridden(judged.own.checks, judged.own.lines), *judged.notes_on_saving]
                findings[0] = Finding([], lines)
            added = [check for check in settled.checks if check not in checks]
            findings.append(Finding(added, sentences(added)))
            checks = settled.checks
            past_total = settled.measured is not None and bool(anchors.past_totals(settled.measured))
            advice = list(self._on_baseline(slot, checks, settled.refused, past_total))
            stored = {"measured": settled.measured, "replaces": slot.digest, "acceptable": settled.acceptable}
            stored["looser_budgets"] = () if settled.to_save else self._looser(slot, plan.own_budgets)
        regressed = worst(judged.own.checks) in (Verdict.REGRESSED, Verdict.INCONCLUSIVE) and not passes(worst(checks))
        findings.append(Finding(plan.obstacles, sentences(plan.obstacles)))
        explained = Explanation(findings, judged.changes if regressed else None, [*judged.notes, *advice])
        return self.fields([*checks, *plan.obstacles], explained, plan.acceptance, plan.counterpart.notice) | stored

    def fields(
        self, checks: Sequence[Check], explained: Explanation, acceptance: Acceptance | None, notice: str | None = None
    ) -> dict[str, Any]:
        """Return the fields that every result has."""
        verdict, proposal, options = worst(checks), proposed(checks, acceptance), self.session.options
        reason = acceptance.reason if acceptance and any(each.verdict == Verdict.ACCEPTED for each in checks) else None
        findings, closing = list(explained.findings), list(explained.closing)
        if notice:
            findings.append(Finding([check for check in checks if check.rule == Rule.NEW], [notice]))
        if reason:
            closing.insert(0, references.accepted(options.against or "", reason))
        if proposal:
            closing.append('If this is intended, commit what `detcheck accept RUN --reason "why"` writes.')
        if verdict == Verdict.INCONCLUSIVE or (
            verdict == Verdict.REGRESSED and (options.against or options.against_python)
        ):
            closing.append(f"To measure this case again: {self._same_command()}")
        explained = Explanation(findings, explained.changes, closing)
        words = {"explanation": explained.lines, "gist": explained.gist, "notice": notice, "reason": reason}
        return (
            self.session.identity(self.case)
            | words
            | {"verdict": verdict, "checks": tuple(checks), "acceptance": proposal}
        )

    def absent(self, slot: Slot[B]) -> list[str]:
        return [f"There is no baseline at {slot.source}."] if slot.baseline is None else []

    def _on_baseline(self, slot: Slot[B], checks: Sequence[Check], refused: bool, past_total: bool) -> Iterator[str]:
        failing = [check for check in checks if not passes(check.verdict)]
        if refused:
            yield "Nothing was saved."
        if any(check.parent and check.verdict == Verdict.REGRESSED for check in failing):
            yield VARIANT_NOT_SAVED
        elif any(check.parent or check.verdict == Verdict.ERROR for check in failing):
            return  # no advice to save would work
        elif worst(checks) == Verdict.NO_BASELINE:
            yield from explanation.how_to_record(self.command, self._renamed_from())
        else:
            yield from explanation.how_to_save(worst(checks), self.command, past_total)

    def _renamed_from(self) -> Iterator[tuple[str, str, str]]:
        store, name = self.session.store, self.case.model.name
        if name not in (stored := store.models()):
            orphans = [folder for folder in stored if model_of(folder) not in self.session.models]
            for orphan in difflib.get_close_matches(name, orphans, n=1, cutoff=0):
                yield orphan, str(store.folder / orphan), str(store.folder / name)

    def _looser(self, slot: Slot[B], budgets: Budgets) -> tuple[str, ...]:
        loosened = budgets.loosened(Budgets.from_stored(slot.baseline.budgets if slot.baseline else {}), self.case.kind)
        return tuple(
            f"{key} {old:g} -> {'none' if new is None else format(new, 'g')}"
            for key, (old, new) in sorted(loosened.items())
        )

    def _same_command(self) -> str:
        options = self.session.options
        given = {"against": options.against, "against-python": options.against_python, "save": options.save}
        flags = [f"--detcheck-{name}={value}" for name, value in given.items() if value]
        if options.against_install:
            flags.append("--detcheck-against-install")
        return " ".join([self.command, *map(shlex.quote, flags)])
