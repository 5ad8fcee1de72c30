"""Times on one machine as ratios to another's. They inform, and never gate."""

import statistics
from collections.abc import Iterator, Mapping, Sequence

from rich.table import Table

from detcheck.report.scores import number, table
from detcheck.store.results import AnyResult, SpeedResult

UNLIKE = 1.25  # in Asselin et al.'s timings on five GPUs, a model typically scales within 10% of the rest
FEWEST_PEERS = 3
LEGEND = "* scales unlike the rest, by over a quarter"

Key = tuple[str, int]  # model and batch size


def unlike_the_rest(ratios: Mapping[Key, float]) -> set[Key]:
    """Against the other models at its batch size or, where those are too few, against all cases."""
    found = set()
    for key, ratio in ratios.items():
        peers = [each for (_, size), each in ratios.items() if size == key[1]]
        peers = peers if len(peers) >= FEWEST_PEERS else list(ratios.values())
        if len(peers) >= FEWEST_PEERS and not 1 / UNLIKE <= ratio / statistics.median(peers) <= UNLIKE:
            found.add(key)
    return found


def times(ratio: float, unlike: bool) -> str:
    return f"{ratio:.2f}x" + ("*" if unlike else " ")


def new_hardware_tables(results: Sequence[AnyResult]) -> Iterator[Table]:
    timed = [each for each in results if isinstance(each, SpeedResult) and each.elsewhere_ms]
    for machine in dict.fromkeys(each.machine for each in timed):
        own = {(each.model, each.batch_size): each for each in timed if each.machine == machine}
        others = sorted({name for each in own.values() for name in each.elsewhere_ms})
        rows, marked = {key: [each.shown_name, number(each.figures.mean_ms)] for key, each in own.items()}, False
        for other in others:
            ratios = {
                key: each.figures.mean_ms / each.elsewhere_ms[other]
                for key, each in own.items()
                if other in each.elsewhere_ms
            }
            unlike = unlike_the_rest(ratios)
            marked |= bool(unlike)
            for key, row in rows.items():
                row.append(times(ratios[key], key in unlike) if key in ratios else "-")
        caption = "Below 1 is faster here. Not gated." + f" {LEGEND}" * marked
        yield table(
            f"Time on {machine}, as a ratio to each stored machine's",
            ["case", "ms here", *others],
            rows.values(),
            caption,
        )
