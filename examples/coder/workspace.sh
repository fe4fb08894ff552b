#!/bin/sh
# What the flow does in the run's copy of the repository. Each action is safe to repeat.
set -eu
flow_folder=$PWD
cd "$STEPKEEP_RUN_FOLDER"

case $1 in
copy)
  git init --quiet
  git fetch --quiet -- "$(cd "$flow_folder" && cd "$2" && pwd)" HEAD
  git checkout --quiet --force FETCH_HEAD
  git rev-parse HEAD
  ;;
test)
  sh -c "$2"
  ;;
diff)
  git add --all
  # No setting that the model has left in .git can hide a change from its reviewer.
  git diff --cached --text --no-ext-diff --no-textconv "$2" >"$TMPDIR/diff"
  # A step's output is text, so this refuses a change that is not UTF-8. The step drops the last newline.
  iconv -f UTF-8 -t UTF-8 "$TMPDIR/diff"
  echo
  ;;
esac
