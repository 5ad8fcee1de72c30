name: Propose baselines

on:
  workflow_dispatch:
    inputs:
      reset-anchor:
        description: Count the total budgets from this run
        type: boolean
        default: false

permissions:
  contents: read

jobs:
  measure:
    uses: ./.github/workflows/gate.yml # before taking forks, see docs/ci.md
    with:
      against: baselines

  # Only this job may write, and it runs on a hosted machine.
  propose:
    if: ${{ !cancelled() }} # a red gate is the usual reason for new baselines
    needs: measure
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      contents: write
      pull-requests: write
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: actions/download-artifact@v4
        with:
          pattern: detcheck-*
          path: ${{ runner.temp }}/runs
      - name: Accept the runs
        env:
          RESET: ${{ inputs.reset-anchor && 'yes' || '' }}
        run: |
          pip install .
          find "$RUNNER_TEMP/runs" -name run.json -print0 | sort -z |
            xargs -0 detcheck accept --remove-orphans ${RESET:+--all --reset-anchor} >"$RUNNER_TEMP/changes.txt"
          cat "$RUNNER_TEMP/changes.txt"
      - name: Open a pull request
        env:
          GH_TOKEN: ${{ github.token }}
          BRANCH: baselines/${{ github.run_id }}-${{ github.run_attempt }}
        run: |
          git add --all baselines
          if git diff --cached --quiet; then exit 0; fi
          git switch --create "$BRANCH"
          git -c user.name="$GITHUB_ACTOR" -c user.email="$GITHUB_ACTOR@users.noreply.github.com" \
            commit --message "Update the baselines"
          gh auth setup-git
          git push origin "$BRANCH"
          # Indented, so that it stays text.
          head -n 200 "$RUNNER_TEMP/changes.txt" | sed 's/^/    /' |
            gh pr create --base "$GITHUB_REF_NAME" --head "$BRANCH" --title "Update the baselines" --body-file -
