# The gate on each GPU runner, for the workflows that call it.
name: Gate

on:
  workflow_call:
    inputs:
      against:
        description: merge-base or baselines
        type: string
        required: true

permissions:
  contents: read

jobs:
  gate:
    name: ${{ matrix.gpu }}
    # A fork's pull request could call this file too. docs/ci.md says how the runner group makes this binding.
    if: contains(fromJSON('["push", "merge_group", "schedule", "workflow_dispatch"]'), github.event_name)
    strategy:
      fail-fast: false
      matrix:
        gpu: ${{ fromJSON(vars.DETCHECK_GPUS || '["gpu"]') }} # runner labels
    # A card has one runner, and a runner takes one job at a time.
    runs-on:
      group: detcheck
      labels: ${{ matrix.gpu }}
    # GitHub cancels all but one of a group's waiting jobs, so only a topic branch's own pushes share one.
    concurrency:
      group: >-
        detcheck-${{ matrix.gpu }}-${{ github.workflow }}-${{
        github.ref_name == github.event.repository.default_branch && github.run_id || github.ref }}
      cancel-in-progress: false
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          persist-credentials: false
      - name: Install
        run: python3 -m venv --system-site-packages .venv && .venv/bin/pip install -e ".[hf]"
      - uses: ./.github/actions/gate
        with:
          name: detcheck-${{ matrix.gpu }}
          against: ${{ inputs.against }}
          python: .venv/bin/python
          arguments: benchmarks --gpu --detcheck-hardware=${{ matrix.gpu }}
