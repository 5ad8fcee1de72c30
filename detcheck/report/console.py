"""A console for text that holds names from users' files."""

from typing import Any

from rich.console import Console

from detcheck.text import printable


class Terminal(Console):
    def out(self, *objects: Any, **options: Any) -> None:
        """Write plain lines, in which no character can command the terminal."""
        options["highlight"] = False
        super().out(*(printable(str(each)) for each in objects), **options)
