"""Detectors, one file a source. Imported in workers, so only NumPy and Pillow are taken for granted."""
