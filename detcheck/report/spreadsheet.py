"""The report as CSV: a row for each machine, model and batch size."""

import csv
import io
from collections.abc import Sequence
from dataclasses import asdict

import msgspec

from detcheck.report.entries import Entry
from detcheck.report.summary import Summary
from detcheck.suite.model import KINDS

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def spreadsheet(summary: Summary) -> str:
    results = {(each.machine, each.model, each.batch_size, each.kind): each for each in reversed(summary.results)}
    rows = []
    for entry in summary.entries:
        rows.append(row := _row(entry))
        for kind in KINDS:
            if result := results.get((entry.machine, entry.model, entry.batch_size, kind)):
                row[f"{kind}_verdict"] = result.verdict
                row |= {f"{kind}_accepted_because": result.reason} if result.reason else {}
    columns = list(dict.fromkeys(key for row in rows for key in row))
    lines: list[Sequence[object]] = [columns, *([row.get(key) for key in columns] for row in rows)]
    csv.writer(buffer := io.StringIO()).writerows(map(_inert, line) for line in lines)
    return buffer.getvalue()


def _row(entry: Entry) -> dict[str, object]:
    row: dict[str, object] = {"machine": entry.machine, "model": entry.model, "batch_size": entry.batch_size}
    row |= {
        "untrained": entry.untrained,
        "out_of_memory": entry.out_of_memory,
        "speed_verdict": None,
        "accuracy_verdict": None,
    }
    if speed := entry.speed:
        row |= msgspec.structs.asdict(speed.figures) | {"undersampled": " ".join(speed.figures.undersampled)}
        row |= {"baseline_ms": speed.baseline_ms, "slowdown": speed.change.estimate if speed.change else None}
    if (scored := entry.accuracy) and entry.own_accuracy:
        row |= scored.scores | {"baseline_mAP": scored.baseline_map}
        for prefix, scores in (
            ("mask", scored.mask_scores),
            ("crowd", scored.crowds.scores if scored.crowds else None),
            ("at threshold", scored.operating.now if scored.operating else None),
            ("agreement", asdict(scored.agreement.whole) if scored.agreement else None),
            ("AP", scored.ap_by_class),
        ):
            row |= {f"{prefix} {name}": value for name, value in (scores or {}).items()}
    return row


def _inert(cell: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip(" ").startswith(FORMULA_STARTS) else cell
