name: detcheck gate
description: Gates object detectors on speed and accuracy. It never saves a baseline.

inputs:
  name:
    description: Of the artifact. Each job of a matrix needs its own.
    default: detcheck
  against:
    description: merge-base (check out with fetch-depth 0), or baselines for the stored ones
    default: merge-base
  device:
    description: cpu, cuda or cuda:N
    default: cuda
  python:
    description: An interpreter that has detcheck and the project's own dependencies
    default: python
  arguments:
    description: pytest's, split at spaces
    default: benchmarks
  pictures:
    description: true to upload copies of the data set's images, inside the run and the report
    default: "false"

runs:
  using: composite
  steps:
    - name: Gate
      shell: bash
      env:
        AGAINST: ${{ inputs.against }}
        DEVICE: ${{ inputs.device }}
        PYTHON: ${{ inputs.python }}
        ARGUMENTS: ${{ inputs.arguments }}
        PICTURES: ${{ inputs.pictures }}
        DEFAULT_BRANCH: ${{ github.event.repository.default_branch }}
        PUSHED_FROM: ${{ github.event.before }}
        QUEUE_BASE: ${{ github.event.merge_group.base_sha }}
      run: bash "$GITHUB_ACTION_PATH/gate.sh"
    - name: Upload the results
      if: always() # a job that times out counts as cancelled
      uses: actions/upload-artifact@v4
      with:
        name: ${{ inputs.name }}
        path: ${{ runner.temp }}/detcheck
        if-no-files-found: error
        overwrite: true
