"""The pytest plugin. Every pytest run on the machine loads it, so it imports nothing until `gate` is used."""

from __future__ import annotations

import argparse
import os
from collections.abc import Generator
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from detcheck.plugin.closing import Closing, attach_results, make_way
from detcheck.plugin.state import CATALOGUE, GATE, catalogue_of, session_of

if TYPE_CHECKING:
    from detcheck.gate.contracts import Contract, ContractCase
    from detcheck.gate.fixture import Gate

ASKING_FOR_VERDICTS = ("--detcheck-save", "--detcheck-against")


def pytest_addoption(parser: pytest.Parser) -> None:
    option = parser.getgroup("detcheck", "speed and accuracy gates for object detectors").addoption
    option(
        "--detcheck-device",
        type=_device,
        metavar="cpu|cuda|cuda:N",
        help="cuda is every visible GPU (default: cpu)",
    )
    option("--detcheck-suite", type=_given, metavar="FILE", help="default: benchmarks/suite.toml")
    option("--detcheck-data", type=_given, metavar="PATH", help="a data set, or `sample`, in place of the suite's")
    option("--detcheck-baselines", type=_given, metavar="DIR", help="default: baselines")
    option(
        "--detcheck-save",
        choices=("new", "all"),
        help="new: record what has no baseline and gate the rest; all: replace the baselines of what runs",
    )
    option(
        "--detcheck-hardware",
        type=_name,
        metavar="NAME",
        help="file speed baselines under this runner's name",
    )
    option(
        "--detcheck-reset-anchor", action="store_true", help="with --detcheck-save=all: count total budgets from here"
    )
    option(
        "--detcheck-json",
        type=_given,
        metavar="FILE",
        help="the whole run, for `detcheck report`, `compare` and `accept`",
    )
    option("--detcheck-tests", metavar="FILE", help=argparse.SUPPRESS)  # the ids that one job of `detcheck submit` runs
    option("--detcheck-pictures", type=_given, metavar="DIR", help="draw the most crowded and the worst images there")
    option("--detcheck-no-run-pictures", action="store_true", help="keep copies of the images out of the run's file")
    option("--detcheck-against", type=_given, metavar="REF", help="compare side by side with a git revision")
    option(
        "--detcheck-against-python",
        type=_name,
        metavar="PATH",
        help="compare side by side with an environment",
    )
    option(
        "--detcheck-against-install",
        action="store_true",
        help="with --detcheck-against: pip-install the revision's own versions of the libraries that the change moves",
    )


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    # This early, so that an earlier run cannot pass for one that a broken conftest.py or a mistyped option stops.
    if (asked := early_config.known_args_namespace.detcheck_json) and "PYTEST_XDIST_WORKER" not in os.environ:
        make_way(early_config, asked)


def pytest_configure(config: pytest.Config) -> None:
    option = config.option
    if option.detcheck_save and (option.detcheck_against or option.detcheck_against_python):
        raise pytest.UsageError("--detcheck-save stores baselines, which a side-by-side run does not use. Choose one.")
    if option.detcheck_reset_anchor and option.detcheck_save != "all":
        raise pytest.UsageError("--detcheck-reset-anchor needs --detcheck-save=all.")
    if option.detcheck_against_install and not option.detcheck_against:
        raise pytest.UsageError("--detcheck-against-install needs --detcheck-against=REF.")
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(Closing(config))


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    # Not "gate": a project may have a fixture of that name, which then replaces ours.
    if "detcheck_case" in metafunc.fixturenames:
        cases = catalogue_of(metafunc.config).cases("speed" if "benchmark" in metafunc.fixturenames else "accuracy")
        metafunc.parametrize("detcheck_case", list(cases))
    if "detcheck_contract" in metafunc.fixturenames:
        from detcheck.gate.contracts import contract_cases

        metafunc.parametrize("detcheck_contract", contract_cases(session_of(metafunc.config)), ids=lambda case: case.id)


def pytest_collection_modifyitems(session: pytest.Session, config: pytest.Config, items: list[pytest.Item]) -> None:
    # In addopts they also reach the project's other tests, so only typed ones count.
    asked = [each for each in config.invocation_params.args if str(each).startswith(ASKING_FOR_VERDICTS)]
    if asked and CATALOGUE not in config.stash and not session.testsfailed and not hasattr(config, "workerinput"):
        raise pytest.UsageError(f"{asked[0]} compared nothing: no test here takes the `gate` fixture.")
    if config.option.detcheck_tests:
        chosen = set(Path(config.option.detcheck_tests).read_text("utf-8").splitlines())
        config.hook.pytest_deselected(items=[each for each in items if each.nodeid not in chosen])
        items[:] = [each for each in items if each.nodeid in chosen]


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    config = item.config
    if "detcheck_case" not in (fixtures := getattr(item, "fixturenames", ())):
        return
    # Typed, these flags choose tests. In addopts they would keep a gate green for ever.
    timed, only = "benchmark" in fixtures, config.getoption("benchmark_only", False)
    skipped = config.getoption("benchmark_skip", False) and not only if timed else only
    flag = "--benchmark-skip" if timed else "--benchmark-only"
    if skipped and flag not in config.invocation_params.args:
        item.user_properties.append(("verdict", "error"))
        pytest.fail(f"error: {flag} in addopts switches this gate off. Remove it there.", pytrace=False)
    if not timed:
        return
    from detcheck.gate.replay import CLOCK

    own = item.get_closest_marker("benchmark")
    item.add_marker(pytest.mark.benchmark(**{**(own.kwargs if own else {}), "timer": CLOCK.read}), append=False)


@pytest.fixture
def gate(request: pytest.FixtureRequest, detcheck_case: str) -> Gate:
    """One model at one batch size on one device. A test that also takes `benchmark` gets the speed cases."""
    from detcheck.gate.fixture import Gate

    session = session_of(request.config)
    case = session.catalogue.cases("speed" if "benchmark" in request.fixturenames else "accuracy")[detcheck_case]
    request.node.stash[GATE] = gate = Gate(session, case, request.node)
    return gate


@pytest.fixture
def contract(request: pytest.FixtureRequest, detcheck_contract: ContractCase) -> Contract:
    """The contract of IoU, NMS, assignment or COCO's metric, on one device."""
    from detcheck.gate.contracts import Contract

    return Contract(session_of(request.config), detcheck_contract, request.node)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    attach_results(item, report)
    return report


def _device(text: str) -> str:
    from detcheck.limits import device_problem

    if problem := device_problem(text):
        raise argparse.ArgumentTypeError(problem)
    return text


def _given(text: str) -> str:
    # An unset variable in a CI script must not quietly change what is compared.
    if not text.strip():
        raise argparse.ArgumentTypeError("the value is empty")
    return text


def _name(text: str) -> str:
    if not any(character.isalnum() for character in text):
        raise argparse.ArgumentTypeError(f"{text!r} has no letter or digit")
    return text
