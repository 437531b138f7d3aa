package plan

import (
	"syscall"

	"github.com/drainit/drainit/internal/process"
)

// Cause is why a process is still there. The values are public: see docs/logs.md.
type Cause string

// The causes that /proc can tell apart.
const (
	Denied          Cause = "denied"
	Stopped         Cause = "stopped"
	Uninterruptible Cause = "uninterruptible"
	Ignoring        Cause = "ignores_signal"
	Blocking        Cause = "blocks_signal"
	TrapWaiting     Cause = "shell_trap"
	Finishing       Cause = "finishing"
	Reading         Cause = "reads_pipe"
	Unsignalled     Cause = "not_signalled"
	Holding         Cause = "holds"
)

// Straggler is a process that holds up a stop.
type Straggler struct {
	process.Process
	Cause  Cause
	Signal syscall.Signal
}

// Explain returns why each process in the snapshot has not exited.
func (w *Sweep) Explain(s Snapshot) []Straggler {
	stragglers := make([]Straggler, len(s.Processes))
	for i, p := range s.Processes {
		sig := w.signalFor(p, s)
		stragglers[i] = Straggler{p, w.cause(p, sig, s), sig}
	}
	return stragglers
}

func (w *Sweep) cause(p process.Process, sig syscall.Signal, s Snapshot) Cause {
	reached := w.Reached(p.ID)
	switch {
	case p.State == process.Stopped:
		return Stopped
	case !reached && p.Piped:
		return Reading
	case !reached:
		return Unsignalled
	case p.State == process.Uninterruptible:
		return Uninterruptible
	case ignores(p, sig):
		return Ignoring
	case p.Shell && (p.Caught.Has(sig) || !s.SeesHandlers) && !w.reachedChildren(p, s):
		return TrapWaiting
	case p.Blocked.Has(sig):
		return Blocking
	}
	return Finishing
}

func (w *Sweep) reachedChildren(shell process.Process, s Snapshot) bool {
	for _, p := range s.Processes {
		if p.Parent != shell.PID {
			continue
		}
		n := w.notes[p.ID]
		fired := n != nil && n.handlerHasGone(p, w.signalFor(p, s))
		if !fired && !w.Reached(p.ID) {
			return false
		}
	}
	return true
}

// Describe returns the cause in words, and what would help, if anything.
func (s Straggler) Describe(sig string) (reason, fix string) {
	switch s.Cause {
	case Denied:
		return "cannot be signalled (operation not permitted)", "give the container CAP_KILL, or run the process as drainit's user"
	case Stopped:
		return "is stopped", "it cannot act on a signal until it gets SIGCONT: find what stops it"
	case Uninterruptible:
		return "is in uninterruptible I/O", ""
	case Ignoring:
		return "ignores " + sig, "name a way of stopping that it obeys, with --stop-signal, --stop-command or --stop-stdin"
	case Blocking:
		return "has " + sig + " blocked", "unless it reads the signal from a signalfd, name another one with --stop-signal"
	case TrapWaiting:
		return "is a shell whose trap waits for its command",
			"a shell runs a trap only after its foreground command ends: use --group, or start the command with exec"
	case Reading:
		return "reads a pipe, and is signalled after its writers", ""
	case Unsignalled:
		return "has not been signalled by drainit: that is left to its parent", ""
	case Holding:
		return "has a hold", ""
	case Finishing:
	}
	return "has had " + sig + " and is still running", ""
}
