package plan

import (
	"cmp"
	"syscall"

	"github.com/drainit/drainit/internal/process"
)

// Cause is why a process is still there. The values are public: see docs/logs.md.
type Cause string

// The causes.
const (
	Denied          Cause = "denied"
	Stopped         Cause = "stopped"
	Uninterruptible Cause = "uninterruptible"
	Ignoring        Cause = "ignores_signal"
	Blocking        Cause = "blocks_signal"
	TrapWaiting     Cause = "shell_trap"
	Finishing       Cause = "finishing"
	Reading         Cause = "reads_pipe"
	Serving         Cause = "serves_siblings"
	LeftAlone       Cause = "left_to_finish"
	Doubted         Cause = "maybe_signalled"
	Wrapping        Cause = "wrapper"
	Unsignalled     Cause = "not_signalled"
	Holding         Cause = "holds"
)

// Straggler is a process that holds up a stop.
type Straggler struct {
	process.Process
	Cause  Cause
	Signal syscall.Signal
}

// Explain returns why each process of the last step has not exited.
func (p *Planner) Explain() []Straggler {
	stragglers := make([]Straggler, len(p.live))
	for i, n := range p.live {
		sig := p.signalFor(n)
		stragglers[i] = Straggler{n.Process, n.cause(sig), sig}
	}
	return stragglers
}

func (n *note) cause(sig syscall.Signal) Cause {
	switch {
	case !n.due:
		return cmp.Or(n.waitsFor, Unsignalled)
	case n.treatment == waiting && n.held:
		return TrapWaiting
	case n.treatment != program && n.treatment != waiting:
		return Wrapping
	case n.State == process.Stopped && !n.stopped:
		return Stopped
	case n.State == process.Uninterruptible:
		return Uninterruptible
	case n.ignored || sig == syscall.SIGWINCH && n.Masks && !n.handled:
		return Ignoring
	case n.Blocked.Has(sig) && n.Pending.Has(sig):
		return Blocking
	}
	return Finishing
}

// Describe returns the cause in words, and what would help, if anything. sig is the signal's name.
func (s Straggler) Describe(sig string) (reason, fix string) {
	switch s.Cause {
	case Denied:
		return "cannot be signalled (operation not permitted)", "give the container CAP_KILL, or run the process as drainit's user"
	case Stopped:
		return "is stopped", "it cannot act on a signal until it gets SIGCONT: find what stops it"
	case Uninterruptible:
		return "is in uninterruptible I/O", ""
	case Ignoring:
		return "ignores " + sig, "unless it ends by itself, name a way of stopping that it obeys, with --stop-signal, --stop-command or --stop-stdin"
	case Blocking:
		return "has " + sig + " blocked", "unless it unblocks it when it is ready, name another one with --stop-signal"
	case TrapWaiting:
		return "is a shell whose trap waits for its command",
			"a job in a loop is left to finish; if the command is a worker that never ends, start it with exec, or with & and a trap that signals it"
	case Reading:
		return "reads a pipe, and is signalled after its writers", ""
	case Serving:
		return "listens, and is signalled after the processes that may use it", ""
	case LeftAlone:
		return "is left to finish before it is signalled", ""
	case Doubted:
		return "may have had " + sig + " from its parent, and is given time before another", ""
	case Wrapping:
		return "is a wrapper, and ends after its children", ""
	case Unsignalled:
		return "has not been signalled by drainit: that is left to its parent", ""
	case Holding:
		return "has a hold", ""
	case Finishing:
	}
	return "has had " + sig + " and is still running", ""
}
