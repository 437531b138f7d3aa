package plan

import (
	"slices"
	"syscall"
	"time"

	"github.com/drainit/drainit/internal/process"
	"github.com/drainit/drainit/internal/sigset"
)

// watchLimit bounds the wait for processes to stop, and for a program to act on its signal.
const watchLimit = 250 * time.Millisecond

const (
	// slowTrap is the least time for a trap to forward its signal to another shell.
	slowTrap = 2 * time.Second
	// slowTrapLook is the least pause between looks for that signal.
	slowTrapLook = 25 * time.Millisecond
)

// A stopped process keeps a signal pending, where /proc shows it and a second
// one merges with it. So before a program that may forward its signal gets one,
// its descendants are frozen. Afterwards each either has had it, or has not.
type watch struct {
	stage  stage
	until  time.Duration
	look   int  // at which the stage began
	calm   int  // looks in a row at which the program had nothing to do
	probed bool // it is known not to be waiting on a foreground command
	kids   int  // how many children it had when it was frozen or signalled
	stayed bool // a launcher has run out of children
}

type stage int

const (
	unsignalled stage = iota
	freezing
	watching
	answering // for its children
)

// stopProgram signals n, and leaves its children to it.
func (s *step) stopProgram(n *note) {
	if n.stage == unsignalled {
		s.freeze(n)
	}
	if n.stage == freezing {
		if n.has((*note).isFreezing) && s.now < n.until {
			n.held = n.stopped
			s.wake(s.now + soon)
			return
		}
		s.signal(n)
	}
	if n.stage == watching {
		if !s.hasSettled(n) {
			s.wake(s.now + max(soon, (s.now-n.hadAt)/10))
			return
		}
		if n.stage = answering; n.isDeferred() {
			n.treatment = waiting
			for d := range n.subtree() { // its own trap has not run
				d.doubted = d.doubted && n.doubted
			}
			n.markAllBut(n.children[len(n.children)-1])
			s.stop(n)
			return
		}
	}
	s.follow(n)
	var orphans []*note
	for _, c := range n.children {
		if c.Top {
			orphans = append(orphans, c)
		} else {
			s.cover(c, n.mayHaveForwarded())
		}
	}
	s.stopEach(orphans, s.atOnce)
}

// freeze stops the descendants that could outlive a forwarded signal, and the
// wrappers among them, which are then held as if drainit had signalled them.
func (s *step) freeze(n *note) {
	n.stage, n.until = freezing, s.now+watchLimit
	mayForward := !n.Masks || n.handles(s.signalFor(n))
	for _, c := range n.children {
		watched := n.isShell() || len(n.children) == 1 && !n.known().Unwatched
		if n.known().ActsWithin > 0 { // a long watch, so only where the signal would not reach the program
			watched = c.isShell()
		}
		if !mayForward || !watched || c.has((*note).mindsAStop) {
			continue
		}
		for d := range c.subtree() {
			if !d.had && !d.frozen && !d.isIdler() && (!d.Masks || len(d.children) > 0 || d.handles(s.signalFor(d))) {
				d.frozen, d.wasWaiting, d.kids = true, d.isShell() && d.markBackground(), len(d.children)
			}
		}
	}
}

// mindsAStop reports whether freezing n could do harm. When a process group loses
// its last parent in the session, the kernel sends it SIGHUP if a member is
// stopped. And under job control, bash stops waiting for a job that stops.
func (n *note) mindsAStop() bool {
	above := n.above()
	return n.Group != n.Session && n.Session != n.tree.snapshot.Home ||
		n.Group == n.PID && n.Group != n.Session && above != nil && above.known().Command == "bash" && above.Group != n.Group && !n.isLauncher()
}

// isFreezing waits for every thread, because the kernel delivers TERM before a pending STOP.
func (n *note) isFreezing() bool {
	return n.frozen && (!n.stopped || n.State != process.Stopped || !n.isAsleep())
}

func (s *step) signal(n *note) {
	probe := n.needsProbe()
	if probe && (!n.had || n.stopped) { // a frozen shell has yet to act on a forwarded signal
		s.send(n, syscall.SIGCHLD, Control)
	}
	if !n.had {
		if !n.isShell() {
			s.plan.Keep = append(s.plan.Keep, outputPipes(n)...)
		}
		s.beginFollowUp(n)
		s.send(n, s.signalFor(n), Stop)
	}
	n.stage, n.until, n.look, n.kids = answering, s.now+max(watchLimit, n.known().ActsWithin), s.looks, len(n.children)
	if probe || n.has(func(d *note) bool { return d.frozen }) {
		n.stage = watching
	}
	for d := range n.subtree() { // it may have gone by the next look
		if d != n && !d.frozen && n.mayHaveForwarded() {
			s.doubt(d)
		}
	}
}

func (n *note) mayHaveForwarded() bool { return !n.ending.Script && (n.handled || !n.Masks) }

func (s *step) doubt(n *note) { n.doubted, n.handled = true, n.handled || n.handles(s.signalFor(n)) }

// hasSettled reports whether n and whatever it has started are asleep. One look
// is not enough, because it reads one thread after another.
func (s *step) hasSettled(n *note) bool {
	busy := s.looks == n.look || n.has(func(d *note) bool { return (d == n || d.first > n.look) && !d.isAsleep() })
	if n.known().ActsWithin > 0 {
		busy = busy || slices.ContainsFunc(n.children, func(c *note) bool { return c.frozen && c.Pending&tellsToStop == 0 })
	}
	if n.calm++; busy {
		n.calm = 0
	}
	return n.calm >= 2 || s.now >= n.until
}

func (n *note) needsProbe() bool {
	return !n.probed && n.known().Command == "bash" && len(n.children) > 0 && n.Blocked.Has(syscall.SIGCHLD) && n.Caught.Has(syscall.SIGTERM)
}

// isDeferred reports whether bash has put off its trap. It blocks SIGCHLD while
// it waits, and unblocks it to run a trap, so one sent before the signal is still pending.
func (n *note) isDeferred() bool {
	acted := n.kids != len(n.children) || n.has(func(d *note) bool {
		return d != n && (d.first > n.look && d.parent == n || d.frozen && d.Pending&tellsToStop != 0)
	})
	return n.needsProbe() && n.Pending.Has(syscall.SIGCHLD) && !acted
}

var (
	tellsToStop = sigset.Of(syscall.SIGTERM, syscall.SIGINT)
	mayTell     = sigset.Of(syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGWINCH)
)

// awaitsSlowTrap keeps a shell with a trap frozen after the watch on its parent,
// whose own trap may still forward. A running shell takes the signal without a
// trace, and may put its trap off for ever. It has nothing to do until a child ends.
func (s *step) awaitsSlowTrap(n *note) bool {
	parent := n.parent
	if !n.frozen || !n.isShell() || !n.traps(s.signalFor(n)) || parent == nil || !parent.lives() || !parent.isShell() || !parent.had {
		return false
	}
	if n.Pending&^sigset.Of(syscall.SIGCHLD) != 0 || n.kids == 0 || len(n.children) != n.kids || s.reached(max(s.order.HalfWay, parent.hadAt+slowTrap)) {
		return false
	}
	s.wake(s.now + max(slowTrapLook, (s.now-parent.hadAt)/10))
	return true
}

// thaw reads what a frozen process has been sent. It is continued at the end of
// the step, unless it is held. Only a signal that is seen pending cancels drainit's own.
func (s *step) thaw(n *note) {
	if !n.frozen {
		return
	}
	n.frozen, n.handled = false, n.handles(s.signalFor(n))
	stops := []syscall.Signal{s.signalFor(n), s.order.Signal, syscall.SIGTERM, syscall.SIGINT}
	if i := slices.IndexFunc(stops, n.Pending.Has); i >= 0 {
		s.noteSignal(n, stops[i])
		n.due, s.plan.Spared = true, append(s.plan.Spared, n.Process)
	} else if n.State != process.Stopped || n.Pending&mayTell != 0 {
		n.doubted = true
	}
}

func (s *step) noteSignal(n *note, sig syscall.Signal) {
	n.had, n.hadAt, n.handled = true, s.now, n.handles(sig)
	n.ignored = n.Ignored.Has(sig)
	n.ending.Sent |= sigset.Of(sig)
	n.ending.Unhandled = n.Masks && !n.handled && !n.ignored
}
