#!/usr/bin/env bash
# Runs the gate, reports whatever happened, and fails unless every case of the suite ran and is green.
set -euo pipefail

refuse() {
  echo "::error::$1"
  exit 2
}

base() {
  if [ "$GITHUB_EVENT_NAME" = merge_group ]; then
    echo "$QUEUE_BASE"
  elif [ "$GITHUB_REF" = "refs/heads/$DEFAULT_BRANCH" ] && git cat-file -e "$PUSHED_FROM^{commit}" 2>/dev/null; then
    echo "$PUSHED_FROM"
  else
    fork=$(git merge-base "origin/$DEFAULT_BRANCH" HEAD) || return
    # A commit beside itself would be no comparison.
    if [ "$fork" = "$(git rev-parse HEAD)" ]; then git rev-parse --verify HEAD~; else echo "$fork"; fi
  fi
}

case "$GITHUB_EVENT_NAME" in
  push | merge_group | schedule | workflow_dispatch) ;;
  *) refuse "On $GITHUB_EVENT_NAME this could run a fork's code. Use push and merge_group." ;;
esac
case "$ARGUMENTS ${PYTEST_ADDOPTS:-}" in
  *--detcheck-save*) refuse "The gate never saves. Download its run, and use detcheck accept." ;;
esac

out="$RUNNER_TEMP/detcheck"
rm -rf "$out"
mkdir -p "$out"
read -r -d '' -a options <<<"$ARGUMENTS" || true
options+=("--detcheck-device=$DEVICE" "--detcheck-json=$out/run.json" "--junitxml=$out/junit.xml")
if [ "${PICTURES:-}" != true ]; then options+=(--detcheck-no-run-pictures); fi
case "$AGAINST" in
  merge-base)
    commit=$(base) || refuse "There is no merge base. Check out with fetch-depth: 0."
    options+=("--detcheck-against=$commit" --detcheck-against-install)
    ;;
  baselines) ;;
  *) refuse "against must be merge-base or baselines." ;;
esac

status=0
"$PYTHON" -m pytest "${options[@]}" || status=$?
"$PYTHON" -m detcheck report "$out/run.json" --check \
  --html "$out/report.html" --markdown "$out/summary.md" --csv "$out/results.csv" || status=$?
if [ -f "$out/summary.md" ]; then cat "$out/summary.md" >>"$GITHUB_STEP_SUMMARY"; fi
exit "$status"
