//go:build real

package real

import "testing"

// Before Linux 6.15, drainit cannot read the exit code of a process that its own parent collects.
func TestExitCodesAndTrapsOnLinux61(t *testing.T) {
	m := newVirtualMachine(t)
	m.install("bash", "dash", "tini")
	m.passes("^TestExit", "^TestOutcomeOfAFailureBehindATrap", "^TestAsTiniTrapActsFirst/^(dash|bash_as_sh)$")
}
