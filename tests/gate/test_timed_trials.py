from detcheck.gate.timed_trials import TimedTrials
from detcheck.measure.speed import Trial

TRIAL = Trial((1,), 1, 1, 1, 1)


class TenSecondTrials:
    def __init__(self, disturbed=False):
        self.now, self.disturbed = 0, disturbed

    def run(self):
        self.now += 10
        return None if self.disturbed else TRIAL

    def restart(self):
        self.now += 5

    def budgeted(self, seconds, least_trials=0):
        return TimedTrials(self, seconds, least_trials, lambda _: None, clock=lambda: self.now)


def test_only_needed_trials_run_past_the_budget():
    evidence = TenSecondTrials().budgeted(15)
    assert [evidence.draw(needed) for needed in (False, False, False, True)] == [TRIAL, TRIAL, None, TRIAL]


def test_a_slow_model_gets_its_least_number_of_trials():
    evidence = TenSecondTrials().budgeted(5, least_trials=3)
    assert [evidence.draw(False) for _ in range(4)] == [TRIAL, TRIAL, TRIAL, None]


def test_a_trial_knows_which_import_it_came_from():
    evidence = TenSecondTrials().budgeted(100)
    first, _, second = evidence.draw(False), evidence.restart(), evidence.draw(False)
    assert (first.imports, second.imports) == (0, 1)


def test_a_card_that_stays_disturbed_does_not_hold_the_run():
    source = TenSecondTrials(disturbed=True)
    assert source.budgeted(25).draw(needed=True) is None
    assert source.now == 50  # two late retries
