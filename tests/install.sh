#!/usr/bin/env bash
# A walk study and a uniform study run outside the checkout, installed from a git URL and from a wheel.
set -euo pipefail
repository=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

# The demo crawls, labels and estimates under both designs, but writes only the walk's report.
run_studies() {
    environment/bin/adjustedwalk demo --out "$1"
    environment/bin/adjustedwalk report "$1/uniform.db" --out "$1/uniform.html"
    grep --quiet "random walk" "$1/report.html"
    grep --quiet "sampled uniformly" "$1/uniform.html"
}

"${PYTHON:-python3}" -m venv environment
environment/bin/pip install --quiet --no-compile "git+file://$repository"
run_studies from-git

git clone --quiet "$repository" clone
environment/bin/pip wheel --quiet --no-deps ./clone
environment/bin/pip install --quiet --no-deps --force-reinstall adjustedwalk-*.whl
rm -rf clone
run_studies from-wheel
