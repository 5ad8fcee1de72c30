"""detcheck's whole scoring path, readers included, behind the signature that the COCO contract calls."""

import json
import tempfile
from pathlib import Path
from typing import Any

from detcheck.data.coco import read_truth
from detcheck.data.results import read_results
from detcheck.metrics.protocols import Coco
from detcheck.metrics.scores import evaluate


def coco_metric(truth: dict[str, Any], results: list[Any], masks: bool = False) -> dict[str, float | None]:
    with tempfile.TemporaryDirectory() as scratch:
        truth_file, results_file = Path(scratch, "truth.json"), Path(scratch, "results.json")
        truth_file.write_text(json.dumps(truth))
        results_file.write_text(json.dumps(results))
        objects = read_truth(truth_file, masks)
        return evaluate(objects, read_results(results_file, objects).joined(), Coco()).scores.summary
