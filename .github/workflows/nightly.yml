name: Nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  # Merges are compared only with their neighbours. The stored baselines show what they add up to.
  gate:
    uses: ./.github/workflows/gate.yml # before taking forks, see docs/ci.md
    with:
      against: baselines

  long-tests:
    runs-on: ubuntu-latest
    timeout-minutes: 300
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: pip install -e ".[dev]"
      - run: pytest -m slow
      - if: ${{ !cancelled() }}
        env:
          DETCHECK_CONTRACTS: long
        run: pytest tests/contracts -k right_implementation
