"""What the tests against a revision share."""

import subprocess

from typer.testing import CliRunner

from detcheck.cli import app

AGAINST = "--detcheck-against=HEAD"
OFFSET_MODEL = """
from pathlib import Path
from squares import Squares

class Offset(Squares):
    def __init__(self, device, weights=None):
        super().__init__(device)
        self.offset = {offset}

    def find(self, mask):
        found = super().find(mask)
        return found | {{"boxes": found["boxes"] + self.offset}}
"""
READ_WEIGHTS = "int(Path(weights).read_text())"


def git(folder, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "protocol.file.allow=always"]
    return subprocess.run(["git", *identity, *arguments], cwd=folder, check=True, capture_output=True).stdout


def commit(folder):
    git(folder, "init")
    git(folder, "add", "-A")
    git(folder, "commit", "-m", "state")


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def invoke(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def detcheck(*arguments):
    result = invoke(*arguments)
    return result.exit_code, result.output
