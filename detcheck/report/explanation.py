"""A case's explanation: its findings, what changed, and what to type next."""

import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from detcheck.store.checks import Check, Rule, Verdict
from detcheck.text import listing
from detcheck.verdict.checks import ORDER, differences, worst

MOST_CHANGES = 12
GIST_LINES, GIST_CHANGES = 3, 4
REASONS_TO_SAVE = {
    Verdict.REGRESSED: "If this is intended, accept it",
    Verdict.IMPROVED: "The baseline is stale, and would let this gain be lost again. Renew it",
    Verdict.NOT_COMPARABLE: "If this is intended, record it again",
}


class Finding(NamedTuple):
    """Some checks, and the lines that explain them. An indented line is a detail."""

    checks: Sequence[Check]
    lines: Sequence[str]


@dataclass(frozen=True)
class Explanation:
    findings: Sequence[Finding]
    changes: Sequence[str] | None = None  # None where they are not worth showing
    closing: Sequence[str] = ()

    @property
    def lines(self) -> tuple[str, ...]:
        return (*self._found(), *self._changed(), *self.closing)

    @property
    def gist(self) -> tuple[str, ...]:
        lines = "\n".join([*self._found(), *(() if self.changes else self.closing)]).splitlines()
        leading = [line for line in lines if not line.startswith(" ")][:GIST_LINES]
        return (*leading, f"What changed: {listing(self.changes, GIST_CHANGES)}") if self.changes else tuple(leading)

    def _found(self) -> Iterator[str]:
        """What decides the verdict is said first."""
        for finding in sorted(self.findings, key=lambda each: -ORDER.index(worst(each.checks)) if each.checks else 0):
            yield from finding.lines

    def _changed(self) -> Iterator[str]:
        if self.changes is None:
            return
        yield "What changed:" if self.changes else "The recorded code, weights, settings and libraries are the same."
        yield from (f"  {change}" for change in self.changes[:MOST_CHANGES])
        if len(self.changes) > MOST_CHANGES:
            yield f"  and {len(self.changes) - MOST_CHANGES} more"


def changes(before: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    return [f"{name}: {old or 'none'} -> {new or 'none'}" for name, (old, new) in differences(before, now).items()]


def overridden(checks: Sequence[Check], lines: Sequence[str]) -> Iterator[str]:
    """Say what saving has overridden, given the lines that would have explained it."""
    if all(check.rule != Rule.NO_BASELINE for check in checks):
        yield " ".join([f"Saving overrode the verdict `{worst(checks)}`.", *lines[:1]])


def how_to_save(verdict: Verdict, command: str, past_total: bool) -> Iterator[str]:
    if verdict in REASONS_TO_SAVE:
        flags = "--detcheck-save=all --detcheck-reset-anchor" if past_total else "--detcheck-save=all"
        yield f"{REASONS_TO_SAVE[verdict]}: {command} {flags}"


def how_to_record(command: str, move: Iterable[tuple[str, str, str]]) -> Iterator[str]:
    """`move` holds a model that has left the suite, its folder, and this model's folder."""
    for orphan, old, new in move:
        yield f"{orphan} has baselines but is not in the suite. If it was renamed: {shlex.join(['mv', old, new])}"
    yield f"To record it: {command} --detcheck-save=new"
