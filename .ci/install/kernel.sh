#!/usr/bin/env bash
# Unpacks Debian's cloud kernel for the tests' virtual machine. To install the
# package would make it this machine's boot kernel.
set -euo pipefail
target=${DRAINIT_TOOLS:-/opt/drainit-tools}/kernel/vmlinuz
modules=$(dirname "$target")
[ -s "$target" ] && [ -s "$modules/tcp_diag.ko" ] && exit

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
chmod 777 "$work" # apt downloads as its own user
cd "$work"
download() {
	apt-get download -qq "$(apt-cache depends linux-image-cloud-amd64 | awk '$1 == "Depends:" { print $2; exit }')"
}
download || { apt-get update -qq && download; }
dpkg --fsys-tarfile ./*.deb | tar -x --wildcards ./boot '*/inet_diag.ko' '*/tcp_diag.ko'
install -D -m 644 boot/vmlinuz-* "$target"
install -m 644 lib/modules/*/kernel/net/ipv4/{inet,tcp}_diag.ko "$modules" # sock_diag, for the tests of requests
