"""`detcheck eval` and `detcheck diff` under the protocols of average precision."""

import dataclasses
import json
from dataclasses import dataclass
from pathlib import Path

from rich.console import Console

from detcheck.data.columns import Reported, Truth
from detcheck.metrics.causes import SUSPICIOUS_MAP, likely_causes
from detcheck.metrics.comparison import compare
from detcheck.metrics.protocols import Protocol
from detcheck.metrics.scores import Evaluation, evaluate
from detcheck.report import accuracy as say
from detcheck.report.scores import points, signed, table
from detcheck.scoring.reading import note, read_detections
from detcheck.verdict import Verdict
from detcheck.verdict.accuracy import judge_accuracy


@dataclass(frozen=True)
class Scoring:
    truth: Truth
    protocol: Protocol
    as_json: bool

    def show_scores(self, path: Path) -> None:
        run = self._score(reported := read_detections(path, self.truth))
        scores = run.scores
        for line in say.causes(likely_causes(run, reported) if scores.mAP < SUSPICIOUS_MAP else []):
            note(line)
        if self.as_json:
            print(json.dumps(scores.summary | {"ap_by_class": scores.ap_by_class}))
            return
        by_class = [(name, points(ap)) for name, ap in scores.ap_by_class.items() if ap is not None]
        summary = [(key, points(value)) for key, value in scores.summary.items()]
        Console().print(table("", ["class", "AP"], by_class), "", table("", ["metric", "value"], summary))

    def show_change(self, old: Path, new: Path, budget: float, resamples: int) -> Verdict:
        # Parsing needs the most memory, so both files are read before anything else is held.
        before, after = map(
            self._score, [read_detections(old, self.truth), reported := read_detections(new, self.truth)]
        )
        with Console(stderr=True).status("Comparing"):
            verdict, collapsed = judge_accuracy(before.scores, after.scores, after.objects_by_class, budget)
            if verdict.passes:
                say.require_signal(after, reported, "Nothing was compared.")
            causes = likely_causes(after, reported, before) if verdict == Verdict.REGRESSED else []
            comparison = compare(before, after, resamples)
        if self.as_json:
            fields = dataclasses.asdict(comparison)
            print(
                json.dumps(
                    fields.pop("summary") | fields | {"verdict": verdict, "collapsed": collapsed, "causes": causes}
                )
            )
            return verdict
        rows = (
            (key, points(each.before), points(each.after), signed(each.delta), say.span(each))
            for key, each in comparison.summary.items()
        )
        lines = [*say.details(before.scores, after.scores, comparison), ""]
        first, *rest = say.headline(before.scores, after, budget, collapsed)
        console = Console()
        console.print(table("", ["metric", "before", "after", "change", "95% interval"], rows), "")
        console.out(*lines, f"{verdict}: {first}", *rest, *say.causes(causes), sep="\n", highlight=False)
        return verdict

    def _score(self, reported: Reported) -> Evaluation:
        with Console(stderr=True).status("Scoring"):
            return evaluate(self.truth, reported.joined(), self.protocol)
