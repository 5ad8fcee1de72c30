"""Variants beside their parents."""

from collections.abc import Iterator, Sequence

from rich.table import Table

from detcheck.report.scores import number, points, signed, table
from detcheck.store.results import AccuracyResult, AnyResult, ParentSpeed, SpeedResult

HEADERS = ("case", "parent", "images", "mAP", "change", "kept", "mask mAP", "ms", "speed-up", "MiB")


def variants_table(results: Sequence[AnyResult]) -> Iterator[Table]:
    rows: dict[str, dict[str, str]] = {}
    for each in results:
        if isinstance(each, SpeedResult | AccuracyResult) and each.parent is not None:
            row = rows.setdefault(each.case, {"case": each.shown_name, "parent": each.parent.name})
            size = each.figures.size_mib if isinstance(each, SpeedResult) else each.size_mib
            row["MiB"] = f"{number(each.parent.size_mib)} -> {number(size)}"
        if isinstance(each, SpeedResult) and (timed := each.parent):
            row |= {"ms": f"{number(timed.parent_ms)} -> {number(timed.own_ms)}", "speed-up": speedup(timed)}
        if isinstance(each, AccuracyResult) and (scored := each.parent):
            own = each.scores["mAP"] or 0
            row |= {"images": str(each.images), "mAP": f"{points(scored.mAP)} -> {points(own)}"}
            row |= {"change": signed(own - scored.mAP), "kept": f"{own / scored.mAP:.1%}" if scored.mAP else "-"}
            if scored.mask_map is not None:
                row["mask mAP"] = f"{points(scored.mask_map)} -> {points((each.mask_scores or {}).get('mAP'))}"
    if rows:
        shown = [key for key in HEADERS if key != "mask mAP" or any(key in row for row in rows.values())]
        yield table("From parent to variant", shown, ([row.get(key, "-") for key in shown] for row in rows.values()))


def speedup(timed: ParentSpeed) -> str:
    return f"{timed.speedup:.2f}x ({timed.low:.2f} to {timed.high:.2f})"
