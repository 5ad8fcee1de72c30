name: GPU

# Never on a pull request: a fork would bring its own code, and its own copy of this file.
on:
  push:
    branches-ignore: ["gh-readonly-queue/**"]
  merge_group:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  gate:
    uses: ./.github/workflows/gate.yml # before taking forks, see docs/ci.md
    with:
      against: merge-base

  # Require this one. GitHub counts a skipped job as passed, so it always runs.
  detcheck:
    if: always()
    needs: gate
    runs-on: ubuntu-latest
    permissions: {}
    steps:
      - name: Every case passed on every GPU
        env:
          RESULT: ${{ needs.gate.result }}
        run: test "$RESULT" = success
