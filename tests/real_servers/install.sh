#!/bin/sh
# Installs Gitea and Bluesky's own servers into the folder given. Needs micromamba and a C++ compiler.
set -eu
home=$1
[ -e "$home/installed" ] && exit 0
mkdir -p "$home/bluesky"
micromamba create -y -q -p "$home/programs" -c conda-forge nodejs=22 gitea=1.25.5 postgresql
export PATH="$home/programs/bin:$PATH"
cd "$home/bluesky"
echo '{"private": true}' > package.json
# Later releases of its dependencies conflict with each other.
npm install --before=2026-09-12 --ignore-scripts --no-audit --no-fund --no-package-lock @atproto/dev-env@0.6.7
# The one native module that the servers need, built against this Node's own headers.
npm rebuild better-sqlite3 --build-from-source --nodedir="$home/programs"
touch "$home/installed"
