#!/usr/bin/env bash
# Installs the wrappers of test/real that Debian 12 lacks: conda, micromamba, uv, torchrun, Yarn, pnpm, pm2 and tsx.
set -euo pipefail
tools=${DRAINIT_TOOLS:-/opt/drainit-tools}

# from_conda_forge PROGRAM PACKAGE... installs the packages into a directory named after the program.
from_conda_forge() {
	local prefix=$tools/$1
	if [ -x "$prefix/bin/$1" ]; then
		return
	fi
	if ! command -v micromamba > /dev/null; then
		echo "$0: $1 comes from conda-forge. Put micromamba on the PATH and run this again." >&2
		exit 1
	fi
	rm -rf "$prefix"
	micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "${@:2}"
}
from_conda_forge conda conda micromamba
from_conda_forge uv uv
# Debian's torchrun fails to start on its own Python. This build is the smallest.
from_conda_forge torchrun 'pytorch=2.13=cpu_generic*'

if [ ! -x "$tools/launchers/node_modules/.bin/pm2-runtime" ]; then
	npm install --prefix "$tools/launchers" --ignore-scripts --no-audit --no-fund yarn@1 pnpm@10 pm2@6
fi

# A directory of their own, since this Yarn and this pnpm have the same commands as those above.
if [ ! -x "$tools/newer-launchers/node_modules/.bin/tsx" ]; then
	npm install --prefix "$tools/newer-launchers" --ignore-scripts --no-audit --no-fund tsx@4.23.18 @yarnpkg/cli-dist@4.19.0 pnpm@12.31.0
fi
