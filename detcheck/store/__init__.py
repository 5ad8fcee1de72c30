"""Baseline files: their format, and atomic reads and writes."""
