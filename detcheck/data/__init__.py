"""Data sets and detections as NumPy columns. Workers import `images`, so this file imports nothing."""
