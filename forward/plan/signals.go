package plan

import (
	"slices"
	"syscall"
	"time"
)

// signGrace is the time for a server to show that it has understood its graceful signal.
const signGrace = time.Second

// signalFor returns the signal that stops n.
func (p *Planner) signalFor(n *note) syscall.Signal {
	sig := p.order.Signal
	switch graceful := n.known().Stop; {
	case n.isShell():
		// Nothing shows whether a shell traps INT. One that traps TERM stops safely on that.
		if p.order.Chosen || n.traps(sig) && sig != syscall.SIGINT {
			return sig
		}
		return syscall.SIGTERM
	case p.order.Chosen:
		return sig
	case graceful != 0 && (!n.Masks || n.handles(graceful)): // BusyBox's httpd only shares the name
		return graceful
	}
	return p.requested(n)
}

// requested returns the signal that n would get if drainit did not know its name.
func (p *Planner) requested(n *note) syscall.Signal {
	sig := p.order.Signal
	switch {
	case sig == syscall.SIGTERM:
	case p.order.FromImage:
		return syscall.SIGTERM
	// A shell starts its background jobs with INT ignored, and system() ignores it while it waits.
	case !n.Masks && !n.service, n.Ignored.Has(sig) && !n.Ignored.Has(syscall.SIGTERM),
		!n.handles(sig) && n.handles(syscall.SIGTERM):
		return syscall.SIGTERM
	}
	return sig
}

// wantsAnother reports whether n is a server to which the requested signal would do harm.
func (p *Planner) wantsAnother(n *note) bool {
	return !p.order.Chosen && !n.isShell() && p.signalFor(n) != p.requested(n)
}

// followUp is the second signal that a known server may need.
type followUp struct {
	chosen    bool // its signal was, by its name
	listeners int  // before it had it
	followed  bool
}

func (s *step) beginFollowUp(n *note) {
	if n.chosen = s.wantsAnother(n) && !n.known().Certain; n.chosen {
		n.listeners = len(n.details().Listeners(n.Process))
	}
}

// follow sends what a signalled program needs next, if anything.
func (s *step) follow(n *note) {
	sig, purpose := s.requested(n), Stop
	if !n.Masks && n.isIdler() && s.reached(n.hadAt+watchLimit) { // only its survival shows it
		n.ignored = true
	}
	switch {
	case n.followed:
		return
	case n.ignored && n.isIdler() && len(s.snapshot.Service) == 0:
		sig, purpose = syscall.SIGKILL, Discard
	case n.known().Then != 0 && !s.order.Chosen && !n.ending.Sent.Has(n.known().Then) && s.reached(s.order.GraceThreeQuarters):
		sig = n.known().Then
	case !n.chosen || !s.reached(n.hadAt+signGrace):
		return
	case n.isDraining():
		if purpose = Force; !s.reached(s.order.ThreeQuarters) {
			return
		}
	}
	n.followed = true
	s.send(n, sig, purpose)
}

// isDraining reports whether a server shows a sign of stopping. To have children is
// one, unless it may not know this signal at all.
func (n *note) isDraining() bool {
	if n.known().Quiet || len(n.details().Listeners(n.Process)) < n.listeners || len(n.children) > 0 && !n.mayFeign() {
		n.listeners = 1 << 30 // its children may go before it does
		return true
	}
	return false
}

// signalGroup deals with the processes that are signalled as a group: by drainit
// under --group, or already by the terminal.
func (s *step) signalGroup() {
	leader := slices.IndexFunc(s.live, func(n *note) bool { return s.options.Group && !s.snapshot.Hook && n.service && n.Group == n.PID })
	interrupted := s.looks == 1 && s.options.Interrupted != 0
	uniform, from := true, len(s.plan.Sends)
	for _, n := range s.live {
		switch {
		case interrupted && n.Group == s.options.Interrupted && !n.Ignored.Has(syscall.SIGINT):
			s.noteSignal(n, syscall.SIGINT)
		case leader >= 0 && n.Group == s.live[leader].Group:
			sig := s.signalFor(n)
			if n.isShell() && !s.order.FromImage {
				sig = s.order.Signal
			}
			s.beginFollowUp(n)
			s.send(n, sig, Stop)
			uniform = uniform && sig == s.plan.Sends[from].Signal
		default:
			continue
		}
		n.due, n.treatment, n.stage = true, program, answering
	}
	if uniform && len(s.plan.Sends) > from { // one kill, which no fork can outrun
		s.plan.Sends = s.plan.Sends[:from+1]
		s.plan.Sends[from].To.PID = -s.live[leader].Group
	}
}
