"""Check the whole CUDA path on a machine with a card and no network, then record that card's baselines."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[1]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runner", help="the name to file this machine's speed baselines under")
    parser.add_argument("--out", type=Path, default=Path("build/gpu"), help="gets JUnit files and baselines.zip")
    parser.add_argument("--wheels", type=Path, help="wheels of the dependencies that this Python lacks")
    arguments = parser.parse_args()
    out = arguments.out.resolve()
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.wheels:
            install = ["pip", "install", "--no-index", "--no-deps", "--target", scratch]
            subprocess.run([sys.executable, "-m", *install, *arguments.wheels.glob("*.whl")], check=True)
        # Naming the plugins runs this checkout whether or not detcheck is installed.
        variables = os.environ | {
            "PYTHONPATH": os.pathsep.join([str(REPOSITORY), scratch]),
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            "PYTEST_PLUGINS": "detcheck.plugin,pytest_benchmark.plugin",
        }
        record = ["--gpu", "--detcheck-save=new", f"--detcheck-hardware={arguments.runner}"]
        runs = {
            "checks": ["tests/test_on_a_card.py", "-m", "gpu"],
            "gate": ["benchmarks", "-k", "tiny or contract", *record],
        }
        statuses = [
            subprocess.call(
                [sys.executable, "-m", "pytest", *options, f"--junitxml={out / name}.xml"],
                cwd=REPOSITORY,
                env=variables,
            )
            for name, options in runs.items()
        ]
    shutil.make_archive(str(out / "baselines"), "zip", REPOSITORY, "baselines")
    return int(any(statuses))


if __name__ == "__main__":
    sys.exit(main())
