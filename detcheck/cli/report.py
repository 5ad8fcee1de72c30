"""`detcheck report`."""

from collections.abc import Sequence
from pathlib import Path

from detcheck.errors import DetcheckError
from detcheck.files import refuse_to_replace_data, write_output
from detcheck.report.markdown import markdown
from detcheck.report.page import page
from detcheck.report.spreadsheet import spreadsheet
from detcheck.report.summary import Summary
from detcheck.store.run import read_runs
from detcheck.text import printable
from detcheck.verdict.runs import all_compared


def report(paths: Sequence[Path], html: Path | None, md: Path | None, csv: Path | None) -> bool:
    """With no file to write, print the Markdown. Return whether every case of the suite was compared and is green."""
    wanted = [(path, form) for path, form in ((html, page), (md, markdown), (csv, spreadsheet)) if path is not None]
    files = [each.resolve() for each in (*dict.fromkeys(paths), *(path for path, _ in wanted))]
    if clash := next((path for path, _ in wanted if files.count(path.resolve()) > 1), None):
        raise DetcheckError(f"{clash} is named twice, and would be overwritten.")
    for path, _ in wanted:
        refuse_to_replace_data(path)
    summary = Summary(read_runs(paths))
    for path, form in wanted:
        write_output(path, form(summary).encode(errors="replace"))
    print(printable("\n".join([f"{summary.headline}.", *summary.notices]) if wanted else markdown(summary)))
    return all_compared(summary.runs)
