"""`detcheck eval` and `detcheck diff` under CityPersons' protocol."""

import dataclasses
import json
from dataclasses import dataclass
from pathlib import Path

from rich.console import Console

from detcheck.data.columns import Truth
from detcheck.files import write_output
from detcheck.metrics.crowds.scores import CURVE_POINTS, CrowdRun, Scenes, crowd_shifts
from detcheck.report import charts
from detcheck.report import crowds as say
from detcheck.scoring.reading import note, read_detections
from detcheck.text import listing
from detcheck.verdict import Verdict
from detcheck.verdict.crowds import CrowdBudgets, judge_crowds


@dataclass(frozen=True)
class CrowdScoring:
    truth: Truth
    scenes: Scenes
    as_json: bool
    plot: Path | None

    def show_scores(self, path: Path) -> None:
        result = say.CrowdResult.of(self._score(path))
        if self.truth.visibility is None:
            note("The annotations do not say what is visible, so CityPersons' subsets and `crowd` cannot be scored.")
        else:
            self._note_other_regions()
        self._plot(result)
        if self.as_json:
            curves = {"fppi": CURVE_POINTS.tolist(), **result.curves}
            print(json.dumps(result.scores | {"objects": result.objects, "counts": result.counts, "curves": curves}))
        else:
            Console().print(*say.crowd_tables("", result))

    def show_change(self, old: Path, new: Path, budget: float, resamples: int) -> Verdict:
        before, after = self._score(old), self._score(new)
        with Console(stderr=True).status("Comparing"):
            shifts = crowd_shifts(before, after, resamples)
        judgement, result = (
            judge_crowds(shifts, self.scenes.headlines, [CrowdBudgets(budget, {})]),
            say.CrowdResult.of(after, shifts, before),
        )
        if (verdict := judgement.verdict).passes:
            say.require_signal(after, "Nothing was compared.")
        causes = [] if verdict.passes else list(say.explanation(result, after, before))
        self._plot(result)
        if self.as_json:
            fields = {name: dataclasses.asdict(each) for name, each in shifts.items()}
            print(json.dumps(fields | {"verdict": verdict, "decided_by": list(judgement.budgets), "causes": causes}))
            return verdict
        first, *rest = list(say.headline(judgement, shifts)) or [f"The miss rates are within the budget of {budget:g}."]
        console = Console()
        console.print(*say.crowd_tables("", result), "")
        console.out(f"{verdict}: {first}", *rest, *causes, sep="\n", highlight=False)
        return verdict

    def _score(self, path: Path) -> CrowdRun:
        found = read_detections(path, self.truth).joined()
        if len(found) and self.scenes.label not in found.label:
            others = listing([self.truth.classes[each] for each in sorted(set(found.label.tolist()))])
            note(f"{path} has no {self.scenes.name}, only: {others}. Are its category ids shifted?")
        with Console(stderr=True).status("Scoring"):
            return self.scenes.score(found)

    def _note_other_regions(self) -> None:
        truth = self.truth
        if others := sorted(set(truth.label[truth.regions].tolist()) - set(truth.label[~truth.regions].tolist())):
            note(
                f"As in CityPersons' script, the ignored boxes of {listing([truth.classes[each] for each in others])} "
                f"absorb no detection of {self.scenes.name}. If they should, give them that category."
            )

    def _plot(self, result: say.CrowdResult) -> None:
        if self.plot is not None:
            write_output(self.plot, charts.page(charts.miss_rate_figure(result)).encode())
