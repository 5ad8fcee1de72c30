"""Accuracy metrics. Nothing here imports torch."""
