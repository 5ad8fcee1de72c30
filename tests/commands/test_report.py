import csv
import dataclasses
import html
import json
import re
import shutil

import numpy as np
import pytest
from coco_scenes import plain_scenes, scored
from fleet import FROZEN, fleet
from markdown_it import MarkdownIt
from msgspec.structs import replace
from playwright.sync_api import expect, sync_playwright
from typer.testing import CliRunner

from detcheck.cli import app
from detcheck.measure.hardware import Hardware
from detcheck.metrics.precision import precision_curves
from detcheck.report.entries import entries
from detcheck.report.page.fleet import pareto_front
from detcheck.store.run import read_run, write_run

BROWSER = next(filter(None, map(shutil.which, ("chromium", "google-chrome"))), None)
HOSTILE = "=1+1 <b>x</b></script><img src=x onerror=\"document.title='run'\"> [a](b) |*c* @team www.example.com"


@pytest.fixture
def report(tmp_path):
    def report(*runs):
        for number, run in enumerate(runs):
            write_run(run, tmp_path / f"{number}.json")
        files = {form: tmp_path / f"report.{form}" for form in ("html", "markdown", "csv")}
        arguments = [*map(str, sorted(tmp_path.glob("*.json"))), *(f"--{form}={path}" for form, path in files.items())]
        assert CliRunner().invoke(app, ["report", *arguments], catch_exceptions=False).exit_code == 0
        return files

    return report


@pytest.fixture
def hostile():
    run = read_run(FROZEN)
    speed, accuracy = run.results
    named = {
        "hardware": Hardware(HOSTILE, 1, None, None),
        "explanation": (HOSTILE,),
        "gist": (HOSTILE,),
        "case": HOSTILE,
    }
    named |= {"reason": HOSTILE, "notice": HOSTILE}
    classes = {
        "ap_by_class": {HOSTILE: 0.2},
        "baseline_ap_by_class": {HOSTILE: 0.9},
        "scores": accuracy.scores | {HOSTILE: 0.5},
    }
    pictures = [dataclasses.replace(each, image=HOSTILE) for each in accuracy.pictures]
    return replace(
        run,
        reference=HOSTILE,
        results=[replace(speed, **named), replace(accuracy, pictures=pictures, **named, **classes)],
    )


@pytest.fixture
def page():
    if BROWSER is None:
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=BROWSER, args=["--host-resolver-rules=MAP * ~NOTFOUND"])
        yield browser.new_page(viewport={"width": 1280, "height": 6000})


def test_the_first_format_of_a_run_opens_whole():
    speed, accuracy = read_run(FROZEN).results
    stored = json.loads(FROZEN.read_text())["results"]
    assert (speed.figures.mean_ms, len(speed.measured.trials)) == (
        stored[0]["figures"]["mean_ms"],
        len(stored[0]["measured"]["trials"]),
    )
    assert (accuracy.scores, len(accuracy.pictures), accuracy.detections[:2]) == (stored[1]["scores"], 3, b"PK")


def test_the_failures_and_their_causes_come_first_in_every_form(report):
    files = report(read_run(FROZEN))
    page = html.unescape(files["html"].read_text("utf-8").partition('id="models"')[0])
    for text in (page, MarkdownIt().render(files["markdown"].read_text("utf-8").partition("###")[0])):
        for cause in (
            "2 of 2 cases failed",
            "The stage that slowed down most is forward",
            "Likely cause: The score threshold was raised",
            "input_size",
        ):
            assert cause in text
    (row,) = csv.DictReader(files["csv"].open(encoding="utf-8"))
    assert (row["speed_verdict"], row["accuracy_verdict"], float(row["mAP"]) < float(row["baseline_mAP"])) == (
        "regressed",
        "regressed",
        True,
    )


def test_names_stay_text_in_markdown_and_csv(report, hostile):
    files = report(hostile)
    shown = MarkdownIt("commonmark").enable("table").render(files["markdown"].read_text("utf-8"))
    assert set(re.findall(r"<(\w+)", shown)) <= {
        "h2",
        "h3",
        "blockquote",
        "p",
        "ul",
        "li",
        "strong",
        "code",
        "table",
        "thead",
        "tbody",
        "tr",
        "th",
        "td",
    }
    assert HOSTILE in html.unescape(re.sub("</?code>", "", shown))
    assert "<code>@team</code> <code>www.example.com</code>" in shown
    cells = [cell for row in csv.reader(files["csv"].open(encoding="utf-8")) for cell in row]
    assert f"'{HOSTILE}" in cells
    assert not any(cell.startswith(("=", "@")) for cell in cells)


def test_the_page_draws_its_charts_offline_and_names_stay_text(report, hostile, page):
    address, logged, requested = report(hostile)["html"].as_uri(), [], []
    page.on("console", lambda message: logged.append(message.text))
    page.on("pageerror", lambda error: logged.append(error.message))
    page.on("request", lambda request: requested.append(request.url))
    page.goto(address)
    titles = ["Batch", "Time", "Latency,", "Time", "Precision,", "Classes", "AP"]
    expect(page.locator(".gtitle")).to_have_text([re.compile(f"^{each} ") for each in titles], timeout=60_000)
    assert (logged, requested) == ([], [address])
    assert page.title().startswith("detcheck")
    assert (page.locator("img").count(), page.locator("b").count()) == (3, 0)
    assert any(each.startswith("=1+1 <b>x</b>") for each in page.locator("svg text").all_text_contents())


def test_a_fleets_report_has_every_model_on_every_machine(report):
    files = report(*fleet())
    assert len(list(csv.DictReader(files["csv"].open(encoding="utf-8")))) == 26 * 3 * 5
    page = files["html"].read_text("utf-8")
    assert (page.count("the Pareto front"), page.count('class="case"'), len(page) < 15e6) == (15, 780, True)
    assert files["markdown"].stat().st_size < 2**20


def test_the_pareto_front_is_those_that_none_beats():
    own = entries(next(fleet(sizes=[1])).results)
    unbeaten = [one for one in own if not any(each.ms < one.ms and each.mAP >= one.mAP for each in own)]
    assert 1 < len(unbeaten) < len(own)
    assert pareto_front(own) == sorted(unbeaten, key=lambda each: each.ms)


def test_a_precision_curve_averages_to_its_ap(tmp_path):
    truth, results = plain_scenes()
    rng = np.random.default_rng(0)
    results = [
        each | {"bbox": (each["bbox"] + rng.uniform(0, 0.2, 4) * each["bbox"][2]).tolist(), "score": rng.random()}
        for each in results * 2
    ]
    run = scored(tmp_path, truth, results)
    means = [np.mean(each) for each in precision_curves(run.matches).values()]
    assert means == pytest.approx([run.scores.summary["AP50"], run.scores.summary["AP75"]], abs=1e-4)
    assert 0 < means[1] < means[0] < 1


def test_a_report_never_overwrites_its_run(tmp_path):
    path = shutil.copy(FROZEN, tmp_path)
    assert CliRunner().invoke(app, ["report", path, "--html", path]).exit_code == 2
