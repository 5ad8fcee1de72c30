"""The bundled detector. Its source is `python:detcheck.models.tiny:TinyDetector`."""

from detcheck.models.tiny.detector import TinyDetector

__all__ = ["TinyDetector"]
