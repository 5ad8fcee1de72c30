"""The commands that work on runs, baselines and machines."""
