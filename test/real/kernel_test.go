//go:build real

package real

import (
	"path/filepath"
	"testing"
)

// Before Linux 6.15, drainit cannot read the exit code of a process that its own parent collects.
func TestExitCodesAndTrapsOnLinux61(t *testing.T) {
	m := newVirtualMachine(t)
	m.install("bash", "dash", "tini")
	m.passes("^TestExit", "^TestOutcomeOfAFailureBehindATrap", "^TestAsTiniTrapActsFirst/^(dash|bash_as_sh)$")
}

// The ping-pong bit has changed between kernels. This one also has sock_diag as modules, which it loads when drainit first asks.
func TestRequestsOnLinux61(t *testing.T) {
	m := newVirtualMachine(t)
	run(t, filepath.Dir(m.kernel), "cp", "inet_diag.ko", "tcp_diag.ko", m.root)
	run(t, m.root, "mkdir", "sbin")
	m.write("sbin/modprobe", "#!/bin/sh\n/bin/insmod /inet_diag.ko; /bin/insmod /tcp_diag.ko; exit 0\n")
	m.passes("^TestRequestsInATie", "^TestRequestsThatAreCut/(no_wait|in_the_accept)")
}
