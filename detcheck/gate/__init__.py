"""One case from start to finish: measure it, judge it, save it, explain it."""
