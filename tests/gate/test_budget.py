from detcheck.gate.budget import Budgeted


class TenSecondTrials:
    def __init__(self, disturbed=False):
        self.now, self.disturbed = 0, disturbed

    def run(self):
        self.now += 10
        return None if self.disturbed else "trial"

    def budgeted(self, seconds, least_trials=0):
        return Budgeted(self, seconds, least_trials, lambda _: None, clock=lambda: self.now)


def test_only_needed_trials_run_past_the_budget():
    evidence = TenSecondTrials().budgeted(15)
    assert [evidence.draw(needed) for needed in (False, False, False, True)] == ["trial", "trial", None, "trial"]


def test_a_slow_model_gets_its_least_number_of_trials():
    evidence = TenSecondTrials().budgeted(5, least_trials=3)
    assert [evidence.draw(False) for _ in range(4)] == ["trial", "trial", "trial", None]


def test_a_card_that_stays_disturbed_does_not_hold_the_run():
    source = TenSecondTrials(disturbed=True)
    assert source.budgeted(25).draw(needed=True) is None
    assert source.now == 50  # two late retries
