"""An environment with a revision's own library versions, laid over the working tree's."""

import json
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from detcheck.errors import DetcheckError
from detcheck.measure.pins import Pin
from detcheck.measure.revision import Revision

SITE_FOLDERS = "import json, sys; print(); print(json.dumps([path for path in sys.path if path.endswith('-packages')]))"
SHOWN_LINES = 10


def install(pins: Sequence[Pin], options: Sequence[str], python: str, revision: Revision, folder: Path) -> str:
    """Install these pins in a new environment that takes all else from `python`'s, and return its interpreter.

    `options` are lines of a requirements file. The environment of `python` is not changed.
    """

    def run(*command: str | Path) -> str:
        try:
            variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
            done = subprocess.run(command, cwd=revision.checkout, env=variables, input=b"", capture_output=True)
        except OSError as error:
            raise DetcheckError(f"Cannot start {command[0]}: {error.strerror}.") from None
        if done.returncode:
            output = (done.stdout + done.stderr).decode(errors="replace").splitlines()[-SHOWN_LINES:]
            problem = f"Cannot install the libraries of {revision.name}: {', '.join(map(str, pins))}."
            advice = "Build its environment yourself, and add --detcheck-against-python=PATH."
            raise DetcheckError("\n".join([problem, *(f"  {line}" for line in output), advice]))
        return done.stdout.decode(errors="replace")

    run(python, "-P", "-m", "venv", folder)
    own = folder / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
    below, (above, *_) = (json.loads(run(each, "-P", "-c", SITE_FOLDERS).splitlines()[-1]) for each in (python, own))
    layers = "".join(f"import site; site.addsitedir({path!a})\n" for path in below)
    Path(above, "detcheck-layers.pth").write_text(layers)
    # A wheel's path stands alone, since pip takes only an address after a name.
    wanted = [pin.choices[-1].removeprefix(" @ ") if pin.is_address else pin.name + pin.choices[-1] for pin in pins]
    (requirements := folder / "requirements.txt").write_text("\n".join([*options, *wanted]), "utf-8")
    run(own, "-P", "-m", "pip", "install", "--disable-pip-version-check", "--requirement", requirements)
    return str(own)
