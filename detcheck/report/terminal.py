"""The tables that close a run."""

from collections.abc import Iterator, Mapping, Sequence

from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from detcheck.measure.figures import SpeedFigures
from detcheck.report.agreement import agreement_table
from detcheck.report.console import Terminal
from detcheck.report.crowds import crowd_tables
from detcheck.report.notices import adoption, notices
from detcheck.report.operating import figures_table
from detcheck.report.ratios import new_hardware_tables
from detcheck.report.scores import VISIBLE, number, points, signed, span, table
from detcheck.report.variants import variants_table
from detcheck.store.checks import Change, Rule, Verdict
from detcheck.store.results import AccuracyResult, AnyResult, SpeedResult, label
from detcheck.store.run import Run
from detcheck.text import printable
from detcheck.verdict.checks import is_green, passes

NOTABLE_MACHINE_CHANGE = 0.02
NUMBERS_WIDTH = 120  # of the widest table, beside its names


def closing(run: Run, accept: Sequence[str] | None, width: int, coloured: bool) -> Iterator[str]:
    """`accept` is the arguments that name this run to `detcheck accept`, if it has a file."""
    console = wide_console(run.results, width, coloured)
    last = [*notices(run), *(adoption(run, accept) if accept else ())]
    for part in [*_parts(run.results), *[Text(printable("\n".join(last)))] * bool(last)]:
        with console.capture() as captured:
            console.print(part, crop=False, soft_wrap=isinstance(part, Text))
        yield "\n".join(line.rstrip() for line in captured.get().splitlines()) + "\n"


def wide_console(results: Sequence[AnyResult], width: int = 0, coloured: bool | None = None) -> Console:
    """One that folds no name."""
    names = max((2 * len(each.shown_name) + len(each.machine) for each in results), default=0)
    return Terminal(width=max(width, NUMBERS_WIDTH + names), force_terminal=coloured)


def _parts(results: Sequence[AnyResult]) -> Iterator[RenderableType]:
    if timed := [result for result in results if isinstance(result, SpeedResult)]:
        yield _latency(timed)
        yield _breakdown(timed)
    accuracy = [result for result in results if isinstance(result, AccuracyResult)]
    scored = [result for result in accuracy if result.scores]
    if agreements := [(each.shown_name, each.agreement) for each in accuracy if each.agreement]:
        yield agreement_table(agreements)
    yield from _accuracy("Accuracy", "boxes", [(each, each.scores) for each in scored])
    yield from _accuracy(
        "Accuracy of masks", "masks", [(each, each.mask_scores) for each in scored if each.mask_scores]
    )
    if at_threshold := [(each.shown_name, each.operating.now) for each in scored if each.operating]:
        caption = "It is `deploy_threshold`, or else where the reference's F1 is best."
        yield figures_table("At the score threshold", "case", at_threshold, caption)
    for each in scored:
        yield from crowd_tables(f"Crowds, {each.shown_name}", each.crowds) if each.crowds else ()
    yield from variants_table(results)
    # A failure has explained itself above.
    notes = [f"{label(each)}: {line}" for each in results if is_green(each.verdict) for line in each.explanation]
    notes += _batch_dependence(scored)
    if notes:
        yield Text(printable("\n".join(notes)))
    machines = dict.fromkeys(each.machine for each in results)
    for machine in machines:
        rows = (_coloured(each) for each in results if each.machine == machine)
        yield table(
            "Verdicts" + f" on {machine}" * (len(machines) > 1), ["case", "baseline", "now", "change", "verdict"], rows
        )
    yield from new_hardware_tables(results)


def interval(change: Change) -> str:
    return f"{change.estimate:+.1%} ({change.low:+.1%} to {change.high:+.1%})"


def _accuracy(
    title: str, kind: str, scored: Sequence[tuple[AccuracyResult, Mapping[str, float | None]]]
) -> Iterator[Table]:
    for keys in dict.fromkeys(tuple(scores) for _, scores in scored):
        alike = [(each, scores) for each, scores in scored if tuple(scores) == keys]
        rows = [[each.shown_name, *map(points, scores.values())] for each, scores in alike]
        if not any(kind in each.published for each, _ in alike):
            yield table(title, ["case", *keys], rows)
            continue
        for row, (each, _) in zip(rows, alike, strict=True):
            row.insert(1, points(each.published.get(kind)) + "!" * (kind in each.unlike_published))
        flagged = any(kind in each.unlike_published for each, _ in alike)
        caption = "published: mAP on all of COCO val2017" + "; ! marks one that this run of it did not meet" * flagged
        yield table(title, ["case", "published", *keys], rows, caption)


def _batch_dependence(results: Sequence[AccuracyResult]) -> Iterator[str]:
    models: dict[tuple[str, str], dict[int, float]] = {}
    for each in results:
        models.setdefault((each.model, each.device), {})[each.batch_size] = each.scores["mAP"] or 0
    for (model, device), by_size in models.items():
        if max(by_size.values()) - min(by_size.values()) >= VISIBLE:
            scores = ", ".join(f"{points(score)} at {size}" for size, score in sorted(by_size.items()))
            yield f"The mAP of {model} on {device} depends on the batch size: {scores}."


def _latency(results: Sequence[SpeedResult]) -> Table:
    names = (
        "mean_ms",
        "p50_ms",
        "p95_ms",
        "p99_ms",
        "max_ms",
        "image_ms",
        "images_per_second",
        "sustained_fps",
    )
    headers = ["case", "mean", "p50", "p95", "p99", "max", "an image", "images/s", "95% fps", "samples"]
    rows = ([each.shown_name, *_cells(each.figures, names), str(each.figures.samples)] for each in results)
    marked = any(each.figures.undersampled for each in results)
    return table("Speed, ms a batch", headers, rows, "* too few samples to trust" if marked else "")


def _breakdown(results: Sequence[SpeedResult]) -> Table:
    columns = {
        "cold start s": "cold_start_s",
        "first call": "first_call_ms",
        "warm-up": "warmup_ms",
        "decode": "decode_ms",
        "pre": "preprocess_ms",
        "forward": "forward_ms",
        "post": "postprocess_ms",
        "size MiB": "size_mib",
        "peak MiB": "peak_mib",
    }
    rows = ([each.shown_name, *_cells(each.figures, list(columns.values()))] for each in results)
    return table(
        "Start-up, stages and memory; ms unless marked",
        ["case", *columns],
        rows,
        "Stages are timed apart, and need not add up to a call.",
    )


def _cells(figures: SpeedFigures, names: Sequence[str]) -> list[str]:
    return [number(getattr(figures, name)) + "*" * (name in figures.undersampled) for name in names]


def verdict_row(result: AnyResult) -> list[str]:
    baseline = now = change = "-"
    if isinstance(result, SpeedResult):
        now = f"{number(result.figures.mean_ms)} ms"
        baseline = baseline if result.baseline_ms is None else f"{number(result.baseline_ms)} ms"
        if result.change is not None:
            change, machine = interval(result.change), result.change.machine or 0
            if abs(machine) >= NOTABLE_MACHINE_CHANGE:
                change += f", machine {machine:+.0%}" + " left in" * (not result.change.corrected)
    elif isinstance(result, AccuracyResult) and not result.scores:
        now = f"{result.measured.confident_boxes:,} boxes" if result.measured else now
        if result.agreement:
            whole = result.agreement.whole
            baseline, change = f"{whole.boxes:,} boxes", f"{whole.boxes - whole.kept:,} lost, {whole.new:,} new"
    elif isinstance(result, AccuracyResult):
        # Where the data has changed, the two sides were compared on the images that both have.
        own = (check for check in result.checks if not (check.parent or check.scored_as_revision))
        compared = next(
            (check.now for check in own if (check.rule, check.name) == (Rule.MAP, "mAP")), result.scores["mAP"]
        )
        now = f"{points(compared)} mAP"
        if result.baseline_map is not None:
            baseline = f"{points(result.baseline_map)} mAP"
            change = signed((compared or 0) - result.baseline_map)
            change += f" ({span(result.comparison.summary['mAP'])})" if result.comparison else ""
            failed = [check for check in result.checks if check.verdict == Verdict.REGRESSED]
            if failed and not any(check.name == "mAP" for check in failed):
                change += f"; {failed[0].name} failed"
    elif result.out_of_memory:
        now = "out of memory"
    return [label(result), baseline, now, change, result.verdict]


def _coloured(result: AnyResult) -> list[str | Text]:
    colour = "green" if passes(result.verdict) else "yellow" if is_green(result.verdict) else "red"
    return [*verdict_row(result)[:-1], Text(result.verdict, colour)]
