"""The formats of baselines, runs and accepted losses, and their atomic reads and writes."""
