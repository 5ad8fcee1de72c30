"""What one check of a case found."""

from dataclasses import dataclass, field

from detcheck.verdict import Verdict, worst


@dataclass
class Finding:
    verdict: Verdict = Verdict.PASS
    lines: list[str] = field(default_factory=list)

    def join(self, other: "Finding") -> None:
        """What decides the verdict is said first."""
        verdict = worst([self.verdict, other.verdict])
        self.lines = [*self.lines, *other.lines] if verdict == self.verdict else [*other.lines, *self.lines]
        self.verdict = verdict
