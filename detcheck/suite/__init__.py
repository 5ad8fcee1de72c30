"""The suite file as frozen models and budgets."""

from detcheck.suite.model import Model, Settings
from detcheck.suite.reading import load_suite, parse_suite

__all__ = ["Model", "Settings", "load_suite", "parse_suite"]
