"""The sentences that say what a case was compared with, where that is not simply the run's reference."""

from collections.abc import Iterator, Mapping, Sequence

from detcheck.text import counted, listing

USES_NOTHING = "today's suite entry uses none of its code or weights"
DID_NOT_FIT = "its suite expects this batch size to run out of memory"


def renamed(revision: str, old_name: str) -> str:
    return f"Compared with the model that {revision} calls {old_name}."


def todays_entry(revision: str, adapter: str | None) -> str:
    lent = f"today's entry and its adapter {adapter} were" if adapter else "today's entry was"
    return f"{revision} has no suite entry for this model, so {lent} run over the code and weights of {revision}."


def cannot_run(cause: str) -> str:
    return f"it cannot run today's suite entry ({cause.rstrip('.')})"


def new_case(revision: str, why: str) -> str:
    return f"New, and not compared with {revision}: {why}. Only its stored baselines can judge it."


def dropped(revision: str) -> str:
    return f"The suite of {revision} has this case and today's does not, so it would no longer be gated."


def accepted(revision: str, reason: str) -> str:
    return f"Accepted against {revision}: {' '.join(reason.split())}"


def renamed_code(former: str) -> str:
    return f"its code seems to be a later version of {former}, so lending it would compare the model with itself"


def rescored(common_images: int, changes: Mapping[str, Sequence[str]], metric: str | None) -> Iterator[str]:
    """Say how a baseline was scored again. `metric` is today's, if the baseline had another."""
    if changes:
        shared = f"the {counted(common_images, 'image')} that both have"
        yield f"The data has changed, so the baseline's detections were scored against today's labels, on {shared}."
    if metric:
        yield f"The baseline's detections were scored again under the metric that this data needs: {metric}."


def changed_data(changes: Mapping[str, Sequence[str]]) -> list[str]:
    return [f"{kind}: {listing(names)}." for kind, names in changes.items()]
