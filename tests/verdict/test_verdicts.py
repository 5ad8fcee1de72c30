import itertools
from functools import partial

import numpy as np
import pytest
from msgspec.structs import replace

from detcheck.measure.speed import Trial
from detcheck.store.checks import Change, Verdict
from detcheck.verdict.change import paired_change, resolution, stored_change
from detcheck.verdict.checks import judge_points
from detcheck.verdict.sequential import decide, gather_baseline, judge_change

FIVE_PERCENT = {"mean": 0.05}


class Machine:
    """Trials on a machine whose speed wanders by 12%, while each process has luck of its own."""

    def __init__(self, code=1.0, machine=1.0, luck=0.015, follows=1.0, tail=1.0, limit=100, after_restart=None, seed=0):
        self.code, self.machine, self.luck, self.follows, self.tail = code, machine, luck, follows, tail
        self.limit, self.after_restart, self.drawn, self.rng = limit, after_restart, 0, np.random.default_rng(seed)

    def draw(self, needed):
        if self.drawn >= self.limit and not needed:
            return None
        self.drawn += 1
        pace = self.machine * self.rng.lognormal(0, 0.12)
        model, reference = self.rng.lognormal(0, self.luck, 2) * [self.code * pace**self.follows, pace]
        return Trial((model, model), model * self.tail, self.follows, reference, reference)

    def restart(self):
        self.code = self.after_restart or self.code


def against_stored(evidence, corrected=True):
    baseline = gather_baseline(Machine(follows=evidence.follows, seed=1), 0.05)
    return decide(evidence, partial(stored_change, baseline, corrected=corrected), FIVE_PERCENT).verdict


@pytest.mark.parametrize(
    ("now", "verdict"), [(0.397, "pass"), (0.3969, "regressed"), (0.403, "pass"), (0.4031, "improved")]
)
def test_the_map_budget_is_in_points_and_includes_its_limit(now, verdict):
    assert judge_points(100 * (0.4 - now), 0.3) == verdict


@pytest.mark.parametrize(
    ("change", "verdict"),
    [
        (Change(0.04, -0.03, 0.11), "inconclusive"),
        (Change(0.5, -0.01, 1.2), "inconclusive"),
        (Change(0.02, -0.05, 0.09), "pass"),
        (Change(0.04, 0.03, 0.05), "pass"),
        (Change(0.06, 0.001, 0.12), "regressed"),
        (Change(0.08, 0.03, 0.13, leeway=0.04), "inconclusive"),
        (Change(0.10, 0.05, 0.15, leeway=0.04), "regressed"),
        (Change(0.04, 0.0, 0.08, leeway=0.04), "pass"),
        (Change(-0.06, -0.15, 0.03), "pass"),
        (Change(-0.06, -0.1, -0.02), "improved"),
    ],
)
def test_the_interval_stops_the_sampling_and_the_estimate_decides(change, verdict):
    assert judge_change(change, 0.05) == verdict


@pytest.mark.parametrize(
    ("conditions", "verdict"),
    [
        ({}, "pass"),
        ({"machine": 1.4}, "pass"),
        ({"machine": 0.7}, "pass"),
        ({"machine": 0.7, "follows": 0}, "pass"),
        ({"code": 1.1}, "regressed"),
        ({"code": 1.15, "machine": 0.7}, "regressed"),
        ({"code": 1.15, "machine": 1.4, "follows": 0}, "regressed"),
        ({"code": 0.8, "machine": 1.4}, "improved"),
    ],
)
def test_the_control_tells_the_machine_from_the_code_in_both_directions(conditions, verdict):
    assert against_stored(Machine(**conditions)) == verdict


def test_the_control_does_not_excuse_a_slowdown_that_it_shares():
    assert against_stored(Machine(machine=1.4), corrected=False) == "regressed"


def test_a_control_that_may_not_correct_still_keeps_a_faster_machine_from_hiding_slower_code():
    assert against_stored(Machine(code=1.3, machine=0.6), corrected=False) == "inconclusive"


def test_a_baseline_of_several_imports_resolves_more_and_other_programs_widen_the_interval():
    machine = Machine(luck=0.03)
    one, now = ([machine.draw(True) for _ in range(24)] for _ in range(2))
    several = [replace(each, imports=at // 6) for at, each in enumerate(one)]
    assert resolution(several) < 0.8 * resolution(one)
    quiet, busy = (
        stored_change(one, [replace(each, lost_share=lost) for each in now], "mean", True) for lost in (0, 0.3)
    )
    assert (busy.estimate, busy.leeway, quiet.leeway) == (quiet.estimate, pytest.approx(0.3), 0)
    assert busy.high - busy.low > 1.5 * (quiet.high - quiet.low)


@pytest.mark.parametrize(("code", "verdict"), [(1.0, "pass"), (1.1, "inconclusive"), (1.3, "regressed")])
def test_beside_other_programs_only_a_slowdown_that_they_cannot_explain_is_blamed_on_the_code(code, verdict):
    class Busy(Machine):
        def draw(self, needed):
            return replace(super().draw(needed), lost_share=0.1)

    assert against_stored(busy := Busy(code)) == verdict
    assert busy.drawn < 20


def test_after_an_upgrade_a_faster_machine_lets_no_slower_code_pass():
    for code, seed in itertools.product((1.1, 1.3), range(20)):
        assert against_stored(Machine(code=code, machine=0.8, seed=seed), corrected=False) != "pass"
    assert judge_change(Change(0.04, 0.009, 0.357), 0.05) == "inconclusive"


@pytest.mark.parametrize(("code", "verdicts"), [(1.0, {"pass"}), (1.1, {"inconclusive"}), (1.3, {"regressed"})])
def test_a_baseline_from_a_busy_machine_lets_no_slowdown_pass_on_a_quiet_one(code, verdicts):
    # The neighbours took a tenth of the time, and slowed the model by 9% more than they slowed the control.
    busy = [replace(trial, lost_share=0.1) for trial in gather_baseline(Machine(code=1.09, luck=0.01, seed=1), 0.05)]
    compare = partial(stored_change, busy, corrected=True)
    assert {
        decide(Machine(code, luck=0.01, seed=seed), compare, FIVE_PERCENT, 9).verdict for seed in range(20)
    } == verdicts


def test_a_clear_case_ends_early_and_a_noisy_one_is_inconclusive():
    clear, noisy = Machine(luck=0.005), Machine(luck=0.5, limit=9)
    assert (decide(clear, paired_change, FIVE_PERCENT).verdict, clear.drawn) == ("pass", 4)
    assert (decide(noisy, paired_change, FIVE_PERCENT).verdict, noisy.drawn) == ("inconclusive", 9)


def test_a_regression_that_new_evidence_does_not_show_is_not_reported():
    assert decide(Machine(code=1.5, after_restart=1.0), paired_change, FIVE_PERCENT).verdict == "pass"
    assert decide(Machine(code=1.5), paired_change, FIVE_PERCENT).verdict == "regressed"


def test_a_near_miss_is_measured_again():
    assert decide(Machine(code=1.04, luck=0.002, after_restart=1.1), paired_change, FIVE_PERCENT).verdict == "regressed"
    assert decide(Machine(code=1.04, luck=0.002), paired_change, FIVE_PERCENT).verdict == "pass"


def test_a_p95_budget_catches_a_tail_that_the_mean_hides():
    assert decide(Machine(tail=1.3), paired_change, FIVE_PERCENT).verdict == "pass"
    assert decide(Machine(tail=1.3), paired_change, FIVE_PERCENT | {"p95": 0.1}).verdict == "regressed"


@pytest.mark.parametrize(("code", "right"), [(1.0, Verdict.PASS), (1.1, Verdict.REGRESSED)])
def test_repeated_looks_keep_mistakes_rare(code, right):
    verdicts = [decide(Machine(code, luck=0.04, seed=seed), paired_change, FIVE_PERCENT).verdict for seed in range(500)]
    assert verdicts.count(right) >= 490


def test_a_noisier_machine_gets_a_longer_baseline_that_resolves_less():
    quiet, noisy = (gather_baseline(Machine(luck=luck), 0.05) for luck in (0.005, 0.06))
    assert len(quiet) < len(noisy)
    assert resolution(quiet) < resolution(noisy)
