"""Start a worker with this installation's detcheck, whatever the model's environment has or lacks."""

import importlib.util
import sys
from pathlib import Path

# Loading by location keeps this installation's other packages off the model's path.
spec = importlib.util.spec_from_file_location("detcheck", Path(__file__).parents[2] / "__init__.py")
assert spec is not None
assert spec.loader is not None
sys.modules["detcheck"] = package = importlib.util.module_from_spec(spec)
spec.loader.exec_module(package)
if __name__ == "__main__":  # a model's multiprocessing helpers run this file too
    importlib.import_module("detcheck.measure.worker.server").main()
