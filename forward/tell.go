package forward

import (
	"syscall"

	"github.com/drainit/drainit/internal/process"
	"github.com/drainit/drainit/internal/procfs"
)

// Tell sends a process a signal that it has asked for, but not one that it would
// die of. Where handlers cannot be seen, it sends only if told to assume one.
// It reports false if the signal is still owed.
func (v *View) Tell(id process.ID, sig syscall.Signal, assumeHandler bool) bool {
	var p process.Process
	if !v.blind() {
		p, _ = procfs.Read(id.PID)
	}
	if p.Masks && process.IsShell(procfs.Program(p.PID)) {
		p.Blocked = 0 // a shell blocks every signal around a fork
	}
	if p.Masks && !p.Handles(sig) || !p.Masks && !assumeHandler {
		return false
	}
	_ = Send(id.PID, sig)
	return true
}
