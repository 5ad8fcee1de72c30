"""The subcommands for projects, runs, baselines and machines."""

import re
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from detcheck.cli.arguments.shared import AsJson, a_number, bad_input_exits, exit_with
from detcheck.errors import DetcheckError
from detcheck.limits import DEFAULT_SLOWDOWN, device_problem

Side = Annotated[str, Argument(help="A run's file, a folder of baselines, or the name of a machine in --baselines.")]


def init(folder: Annotated[Path, Argument(help="The project's root, where pytest is run.")] = Path()) -> None:
    """Put a suite, its two tests and the --gpu option into a project. No file is overwritten."""
    with bad_input_exits():
        from detcheck.cli.init import init

        init(folder)


def compare(
    a: Side,
    b: Side,
    baselines: Annotated[Path, Option(help="The folder of baselines.")] = Path("baselines"),
    as_json: AsJson = False,
) -> None:
    """Compare two runs or stored machines. Exits 1 unless B holds up in every case that A has."""
    with bad_input_exits():
        from detcheck.cli.compare import compare
        from detcheck.verdict.checks import is_green

        exit_with(is_green(compare(a, b, baselines, as_json)))


def report(
    runs: Annotated[list[Path], Argument(help="Files from --detcheck-json, or folders of baselines.")],
    html: Annotated[Path | None, Option(help="One page that works offline.")] = None,
    markdown: Annotated[
        Path | None, Option(help="For a job's summary. [default: printed, if no file is named]")
    ] = None,
    csv: Annotated[Path | None, Option(help="A row for each machine, model and batch size.")] = None,
    check: Annotated[
        bool, Option("--check", help="Exit 1 unless every case of the suite was compared and is green.")
    ] = False,
) -> None:
    """Write a report of runs."""
    with bad_input_exits():
        from detcheck.cli.report import report

        exit_with(report(runs, html, markdown, csv) or not check)


def accept(
    runs: Annotated[list[Path], Argument(help="Files from --detcheck-json.")],
    baselines: Annotated[Path | None, Option(help="The folder of baselines. [default: the run's]")] = None,
    only: Annotated[str, Option(help="The cases whose names hold this, such as 'speed detr-b1-'.")] = "*",
    passing_too: Annotated[bool, Option("--all", help="Also take the measurements of cases that passed.")] = False,
    reset_anchor: Annotated[bool, Option("--reset-anchor", help="Count the total budgets from this run.")] = False,
    remove_orphans: Annotated[
        bool, Option("--remove-orphans", help="Delete the baselines of models and cases that left the suite.")
    ] = False,
    reason: Annotated[
        str | None, Option(help="For a run against a revision: why its losses are intended. Reviewers see this.")
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only show what would change.")] = False,
) -> None:
    """Turn a run into baselines, or let its losses against a revision through. Nothing is measured again."""
    with bad_input_exits():
        from detcheck.cli.accept import Choice, accept

        accept(runs, baselines, Choice(only, passing_too, reset_anchor, remove_orphans, reason), dry_run)


def doctor(
    device: Annotated[str | None, Option(help="cpu, cuda or cuda:N. [default: every GPU, or else the CPU]")] = None,
    max_slowdown: Annotated[
        float, Option(min=0.001, max=0.999, callback=a_number, help="The budget to gate.")
    ] = DEFAULT_SLOWDOWN,
    seconds: Annotated[
        float, Option(min=0, max=3600, callback=a_number, help="Of trials on each device, at most.")
    ] = 30,
    as_json: AsJson = False,
) -> None:
    """Say whether this machine is fit to gate speed. Exits 1 if not."""
    with bad_input_exits():
        from detcheck.cli.doctor import doctor

        if device is not None and (problem := device_problem(device)):
            raise DetcheckError(problem)
        exit_with(doctor(device, max_slowdown, seconds, as_json))


def submit(
    pytest_arguments: Annotated[list[str] | None, Argument(help="After --. [default: benchmarks]")] = None,
    partition: Annotated[list[str] | None, Option(help="Run the suite there. It may be repeated.")] = None,
    gpu_type: Annotated[
        list[str] | None, Option(help="Run the suite on this type of Slurm's, such as a100. Likewise.")
    ] = None,
    gpu: Annotated[bool, Option("--gpu", help="Run on one GPU of any type.")] = False,
    suite: Annotated[Path, Option()] = Path("benchmarks/suite.toml"),
    output: Annotated[Path, Option(help="The merged run.")] = Path("run.json"),
    minutes: Annotated[int, Option(min=1, help="For each job.")] = 240,
    cpus: Annotated[int, Option(min=1, help="For each job.")] = 2,
    memory: Annotated[str | None, Option(help="For each job, such as 32G.")] = None,
    sbatch: Annotated[list[str] | None, Option(help="Another option of sbatch, as account=lab or exclusive.")] = None,
    folder: Annotated[Path, Option(help="For logs and results. The nodes must see it.")] = Path(".detcheck-jobs"),
    resume: Annotated[
        bool, Option("--resume", help="Go on with the last submission, and keep its finished cases.")
    ] = False,
) -> None:
    """Spread the suite over Slurm, and merge the results. Exits 1 unless every case is green."""
    with bad_input_exits():
        from detcheck.cli.submit import Submission
        from detcheck.cli.submit.slurm import Resources, Target

        if own := [
            each for each in pytest_arguments or () if re.match(r"--(gpu|detcheck-(suite|json|device))\b", each)
        ]:
            raise DetcheckError(f"{own[0]} is set for each job. Use this command's own --gpu, --suite and --output.")
        targets = [Target(place or None, kind or None) for place in partition or [""] for kind in gpu_type or [""]]
        further: dict[str, str | bool] = {
            key.lstrip("-"): value or True for key, _, value in (each.partition("=") for each in sbatch or ())
        }
        resources = Resources(gpu, minutes, cpus, memory, further)
        submission = Submission(
            suite, pytest_arguments or ["benchmarks"], list(dict.fromkeys(targets)), resources, folder
        )
        exit_with(submission.run(output, resume))
