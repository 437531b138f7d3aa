#!/usr/bin/env bash
# Installs the wrappers of test/real that Debian 12 lacks: conda, micromamba, yarn, pnpm and pm2.
set -euo pipefail
tools=${DRAINIT_TOOLS:-/opt/drainit-tools}

if [ ! -x "$tools/conda/bin/conda" ] || [ ! -x "$tools/conda/bin/micromamba" ]; then
	if ! command -v micromamba > /dev/null; then
		echo "$0: conda comes from conda-forge. Put micromamba on the PATH and run this again." >&2
		exit 1
	fi
	rm -rf "$tools/conda"
	micromamba create --yes --quiet --prefix "$tools/conda" --override-channels --channel conda-forge conda micromamba
fi

if [ ! -x "$tools/launchers/node_modules/.bin/pm2-runtime" ]; then
	npm install --prefix "$tools/launchers" --ignore-scripts --no-audit --no-fund yarn@1 pnpm@10 pm2@6
fi
