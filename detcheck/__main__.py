"""`python -m detcheck`."""

from detcheck.cli import app

app(prog_name="detcheck")
