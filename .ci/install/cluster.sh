#!/usr/bin/env bash
# Installs the parts of test/cluster that Debian 12 lacks: Kubernetes, etcd and Compose.
set -euo pipefail
prefix=${DRAINIT_TOOLS:-/opt/drainit-tools}/cluster
packages=(kubernetes-server=1.34 kubernetes-node=1.34 kubernetes-client=1.34 etcd docker-compose)

[ "$(cat "$prefix/installed" 2> /dev/null)" != "${packages[*]}" ] || exit 0
if ! command -v micromamba > /dev/null; then
	echo "$0: micromamba is not installed, and Kubernetes for the tests comes from conda-forge." >&2
	echo "Put micromamba on the PATH and run this again." >&2
	exit 1
fi
rm -rf "$prefix"
micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "${packages[@]}"
echo "${packages[*]}" > "$prefix/installed"
