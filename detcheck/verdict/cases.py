"""The checks of a case as a whole, which need no two measurements."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from detcheck.measure.pins import Bump
from detcheck.metrics.scores import Scores
from detcheck.store.checks import Check, Rule, Verdict
from detcheck.suite import Settings
from detcheck.verdict.accuracy import MIN_MAP
from detcheck.verdict.checks import FAILED

DROPPED = Check(Rule.DROPPED, "the case", Verdict.DROPPED)
REVISIONS_DATA_FAILED = Check(Rule.REVISIONS_DATA, "mAP", Verdict.NOT_COMPARABLE, scored_as_revision=True)
LEAST_COMMON_IMAGES = 0.5  # of the baseline's


def new_case(revision_has_suite: bool) -> Check:
    """Judge a case that the revision cannot run. With no suite there, it may be an old model under new names."""
    return Check(Rule.NEW, "the case", Verdict.NEW if revision_has_suite else Verdict.NOT_COMPARABLE)


def out_of_memory(expected: bool, reference_fits: bool, has_baseline: bool) -> Check:
    if not expected:
        return FAILED
    if reference_fits or has_baseline:
        return Check(Rule.REFERENCE_FITS if reference_fits else Rule.ONCE_FITTED, "memory", Verdict.REGRESSED)
    return Check(Rule.OUT_OF_MEMORY, "memory", Verdict.OUT_OF_MEMORY)


def libraries(
    bumps: Sequence[Bump], theirs: Mapping[str, str], own: Mapping[str, str], same_environment: bool
) -> Iterator[Check]:
    """Check that each side has the version that its own files pin, of each used library whose pin the change moves."""
    for bump in bumps:
        sides = (
            (Rule.REFERENCE_LIBRARY, bump.before, theirs, not same_environment),
            (Rule.OWN_LIBRARY, bump.now, own, not same_environment or bump.now.is_address),
        )
        for rule, pin, versions, if_unknown in sides:
            if bump.name in versions and not pin.allows(versions[bump.name], if_unknown):
                yield Check(rule, bump.name, Verdict.NOT_COMPARABLE, subjects=(str(pin), versions[bump.name]))
                break


def renamed_classes(guessed: Collection[str], before: Scores) -> Iterator[Check]:
    """Check a reference whose labels were given today's class names. If it then finds nothing, the guess was wrong."""
    if guessed and before.mAP < MIN_MAP:
        yield Check(Rule.NO_CLASS_LEFT, "classes", Verdict.NOT_COMPARABLE, subjects=tuple(guessed))


def can_rescore(common_images: int, stored_images: int, vanished: Collection[float | None]) -> bool:
    """Say whether stored detections can be judged on changed data. `vanished` are the APs of classes that it lacks."""
    return common_images >= LEAST_COMMON_IMAGES * stored_images and all((ap or 0) < MIN_MAP for ap in vanished)


def own_precision(variant: Settings, parent: Settings, parent_name: str, same_detections: bool) -> Iterator[Check]:
    if same_detections and variant.precision in ("fp16", "bf16") and variant.precision != parent.precision:
        yield Check(Rule.PRECISION_IGNORED, str(variant.precision), Verdict.ERROR, parent=parent_name)


def contract(broken: bool, interrupted: bool) -> Verdict:
    return FAILED.verdict if interrupted else Verdict.REGRESSED if broken else Verdict.PASS
