package plan

import (
	"syscall"

	"github.com/drainit/drainit/forward/known"
	"github.com/drainit/drainit/internal/lifecycle"
	"github.com/drainit/drainit/internal/process"
)

// Member is a process whose end matters, with all that is known of it before then.
type Member struct {
	process.Process
	Ending lifecycle.Ending
	Above  int // the PID of its parent before the stop
	// StopCode is an exit code that is no failure, and Reraises whether death by its signal is none.
	StopCode int
	Reraises bool
}

// changedMembers returns the members of which something new is known. Each of live follows its parent.
func changedMembers(live []*note) (changed []Member) {
	for _, n := range live {
		e := &n.ending
		if e.Role = roleOf(n); e.Role == 0 {
			continue
		}
		m := Member{Process: n.Process, StopCode: n.known().StopCode, Reraises: n.known().Reraises}
		e.PID, e.Name = n.PID, n.Name
		if above := n.parent; above != nil {
			m.Above, e.Parent, e.ParentHadSignal = above.PID, above.Name, above.ending.Sent != 0 && !above.ending.Script
		}
		feigned := n.mayFeign() || n.runtime() == process.Python && e.Sent.Has(syscall.SIGINT)
		e.Runtime, e.Leftover = n.runtime(), n.Top && !n.service && n.parent == nil && n.first == 1
		if n.parent != nil {
			e.ParentManages = n.parent.known().Manages
		}
		if n.told.Role == 0 {
			e.Listens = n.listens()
		}
		if e.Sent != n.told.Sent || n.told.Role == 0 {
			switch sig := syscall.SIGTERM; {
			case !n.Masks:
				e.Handler = process.UnknownHandler
			case n.Ignored.Has(sig):
				e.Handler = process.IgnoresSignal
			case !n.handled && !n.handles(sig):
				e.Handler = process.NoHandler
			case feigned:
				e.Handler = process.RuntimeHandler
			default:
				e.Handler = process.OwnHandler
			}
		}
		// With a handler of its own, and no parent that could send a second signal, it chose to.
		m.Reraises = m.Reraises || n.handled && !e.ParentHadSignal && !feigned
		if m.Ending = *e; m.Ending != n.told {
			changed, n.told = append(changed, m), m.Ending
		}
	}
	return changed
}

// roleOf returns what n's end says about the work, or zero if it says nothing:
// that of a command which a trap or a job starts during the stop, or of a program's grandchild.
func roleOf(n *note) lifecycle.Role {
	own := n.command || n.due
	switch {
	case !own && (n.first > 1 || n.parent == nil || n.parent.ending.Role == 0):
		return 0
	case n.isIdler():
		return lifecycle.Idler
	case !own && n.parent.ending.Role == lifecycle.Program:
		return lifecycle.Subordinate
	case !own && n.parent.ending.Role == lifecycle.Subordinate:
		if n.parent.isShell() || n.parent.isLauncher() {
			return lifecycle.Subordinate
		}
		return 0
	case n.isLauncher() && (len(n.children) > 0 || n.ending.Role == lifecycle.Launcher || n.Top && !n.service): // BusyBox's timeout waits as an orphan
		return lifecycle.Launcher
	case n.isShell() || n.known().Kind == known.Spawner || n.wrapsProgram:
		return lifecycle.Wrapper
	}
	return lifecycle.Program
}
