"""`detcheck eval` and `detcheck diff`: scoring and comparing saved detections."""
