"""Measuring models in worker processes."""
