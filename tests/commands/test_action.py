"""The composite action's script, and what the workflows promise."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

GITHUB = Path(__file__).parents[2] / ".github"
WORKFLOWS = {path.name: yaml.safe_load(path.read_text()) for path in (GITHUB / "workflows").glob("*.yml")}
TRIGGERS = True  # YAML reads the key `on` as that
JPEG_IN_BASE64 = b"/9j/4AAQ"

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the runners are Linux")


def git(*arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    return subprocess.run(["git", *identity, *arguments], check=True, capture_output=True, text=True).stdout.strip()


@pytest.fixture
def action(project, tmp_path):
    """Three commits: the second is the default branch's tip, and the third a branch's."""
    git("init", "--initial-branch=main")
    git("add", "-A")
    for message in "123":
        git("commit", "--allow-empty", "-m", message)
    git("update-ref", "refs/remotes/origin/main", "HEAD~")

    def action(**given):
        variables = {"GITHUB_EVENT_NAME": "push", "GITHUB_REF": "refs/heads/topic", "DEFAULT_BRANCH": "main"}
        variables |= {"AGAINST": "merge-base", "DEVICE": "cpu", "PYTHON": "echo", "ARGUMENTS": "benchmarks\n-v"}
        variables |= {"PUSHED_FROM": "0" * 40, "QUEUE_BASE": "", "RUNNER_TEMP": str(tmp_path)}
        variables |= {"GITHUB_STEP_SUMMARY": str(tmp_path / "summary"), **given}
        done = subprocess.run(
            ["bash", GITHUB / "actions/gate/gate.sh"], env=os.environ | variables, capture_output=True, text=True
        )
        return done.returncode, done.stdout + done.stderr

    return action


def test_the_reference_is_the_merge_base_and_never_the_commit_itself(action):
    first, second = git("rev-parse", "HEAD~2"), git("rev-parse", "HEAD~")
    assert f"--detcheck-against={second} --detcheck-against-install" in action(PUSHED_FROM=first)[1]
    assert f"--detcheck-against={first}" in action(GITHUB_EVENT_NAME="merge_group", QUEUE_BASE=first)[1]
    git("update-ref", "refs/remotes/origin/main", "HEAD")
    assert f"--detcheck-against={first}" in action(GITHUB_REF="refs/heads/main", PUSHED_FROM=first)[1]
    assert f"--detcheck-against={second}" in action(GITHUB_REF="refs/heads/main")[1]
    assert "benchmarks -v --detcheck-device" in (output := action(AGAINST="baselines")[1])
    assert "--detcheck-against" not in output


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"GITHUB_EVENT_NAME": "pull_request"}, "fork's code"),
        ({"GITHUB_EVENT_NAME": "pull_request_target"}, "fork's code"),
        ({"ARGUMENTS": "--detcheck-save=new", "AGAINST": "baselines"}, "never saves"),
        ({"DEFAULT_BRANCH": "unfetched"}, "fetch-depth"),
    ],
)
def test_the_action_refuses(action, given, cause):
    status, output = action(**given)
    assert (status, cause in output, "pytest" in output) == (2, True, False)


def test_a_green_pytest_that_left_cases_out_fails_with_every_file_written(action, tmp_path):
    status, output = action(PYTHON=sys.executable, ARGUMENTS="benchmarks -k accuracy")
    assert (status, "1 passed" in output, "Not selected" in (tmp_path / "summary").read_text()) == (1, True, True)
    assert {each.name for each in (tmp_path / "detcheck").iterdir()} == {
        "run.json",
        "junit.xml",
        "report.html",
        "summary.md",
        "results.csv",
    }


def test_no_fork_reaches_a_gpu_and_only_a_hosted_job_may_write():
    for workflow in WORKFLOWS.values():
        assert workflow["permissions"] == {"contents": "read"}
        for job in workflow["jobs"].values():
            if job.get("runs-on") != "ubuntu-latest" and "matrix.os" not in str(job.get("runs-on")):
                assert set(workflow[TRIGGERS]) <= {
                    "push",
                    "merge_group",
                    "schedule",
                    "workflow_dispatch",
                    "workflow_call",
                }
                assert "permissions" not in job


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not installed")
def test_the_workflows_pass_actionlint():
    done = subprocess.run(
        ["actionlint", *(GITHUB / "workflows").glob("*.yml")], cwd=GITHUB.parent, capture_output=True, text=True
    )
    assert (done.returncode, done.stdout) == (0, "")


def test_no_copy_of_an_image_is_uploaded_unless_asked_for(action, project, tmp_path):
    project.suite(shift=3)
    for pictures in ("false", "true"):
        action(PYTHON=sys.executable, ARGUMENTS="benchmarks -k accuracy", PICTURES=pictures)
        holding = {each.name for each in (tmp_path / "detcheck").iterdir() if JPEG_IN_BASE64 in each.read_bytes()}
        assert holding == ({"run.json", "report.html"} if pictures == "true" else set())
    assert yaml.safe_load((GITHUB / "actions/gate/action.yml").read_text())["inputs"]["pictures"]["default"] == "false"
