"""The part of the accuracy gate that judges masks."""

from msgspec import UNSET, UnsetType

from detcheck.errors import DetcheckError
from detcheck.gate.finding import Finding
from detcheck.gate.scored import Scored
from detcheck.metrics.comparison import compare
from detcheck.report import accuracy as say
from detcheck.report.scores import points
from detcheck.store.format import MaskScores
from detcheck.verdict import Verdict
from detcheck.verdict.accuracy import MIN_BASELINE_MAP, judge_accuracy


def mask_scores(run: Scored) -> MaskScores | UnsetType:
    if run.masks is None:
        return UNSET
    scores = run.masks.scores
    return MaskScores(
        outlines=run.dataset.outlines_digest,
        scores=scores.summary,
        ap_by_class=scores.ap_by_class,
        recall_by_class=scores.recall_by_class,
    )


def judge_masks(
    before: MaskScores | UnsetType, earlier: Scored | None, now: Scored, wanted: bool, budget: float
) -> Finding:
    if before is UNSET:
        ungated = "The masks were not compared, since the baseline has none. --detcheck-save=all records them."
        return Finding(lines=[ungated] if now.masks else [])
    if not wanted:
        return Finding(Verdict.NOT_COMPARABLE, ["The baseline gates masks, but the suite has masks = false."])
    if now.dataset.outlined is None or now.dataset.outlines_digest != before.outlines:
        return Finding(Verdict.NOT_COMPARABLE, ["The baseline was measured with other annotated masks."])
    scores = before.as_scores()
    if now.masks is None:
        return Finding(Verdict.REGRESSED, [f"The model no longer gives masks. They scored {points(scores.mAP)}."])
    verdict, collapsed = judge_accuracy(scores, now.masks.scores, now.masks.objects_by_class, budget)
    lines = [] if verdict == Verdict.PASS else list(say.headline(scores, now.masks, budget, collapsed, "Mask mAP"))
    if verdict == Verdict.REGRESSED:
        comparison = compare(earlier.masks, now.masks) if earlier and earlier.masks else None
        lines += (f"  {line}" for line in say.details(scores, now.masks.scores, comparison))
    return Finding(verdict, lines)


def require_mask_signal(run: Scored) -> None:
    if run.masks is not None and run.masks.scores.mAP < MIN_BASELINE_MAP:
        raise DetcheckError(
            f"Mask mAP is {points(run.masks.scores.mAP)}, so near zero that a gate on it could never fail. Nothing "
            "was saved.\nCheck that the masks lie on the original image, or set masks = false."
        )
