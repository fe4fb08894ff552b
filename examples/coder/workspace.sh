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
  git diff --cached --binary "$2"
  ;;
esac
