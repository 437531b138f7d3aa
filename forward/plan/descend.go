package plan

import (
	"slices"
	"syscall"
	"time"

	"github.com/drainit/drainit/forward/known"
	"github.com/drainit/drainit/internal/sigset"
)

const (
	// launcherStay is how long a launcher may outlast its children.
	launcherStay = time.Second
	// launcherLook is how often it is looked at in that time, in case it starts another.
	launcherLook = 5 * time.Millisecond
)

// treatment is how a process is stopped.
type treatment int

const (
	undecided treatment = iota
	launcher            // left running, and ends with its children
	relay               // a wrapper that reads its children's output, so it cannot be held
	wrapper             // held while its children stop, and then ended
	waiting             // a shell whose trap waits for a foreground command
	program             // signalled, and answers for its children
)

// delivery is how far one order has come with one process.
type delivery struct {
	treatment    treatment
	wrapsProgram bool // a wrapper that is no shell, and runs a program for most of its life
	wasWaiting   bool // on a foreground command, before it was frozen and so ceased to show it
	listed       bool // its launcher had it before running out of children

	had       bool // the signal, from anyone
	byDrainit bool
	hadAt     time.Duration
	ignored   bool // when it had it
	doubted   bool // a parent may have signalled it unseen
	handled   bool // it has been seen with a handler

	watch
	followUp
}

// stop takes a process whose turn has come as far as it can go now.
func (s *step) stop(n *note) {
	if n.treatment == undecided {
		n.treatment = s.classify(n)
	}
	switch n.treatment {
	case launcher, relay:
		s.stopLauncher(n)
	case wrapper:
		s.stopWrapper(n)
	case waiting:
		s.stopWaitingShell(n)
	case program, undecided:
		s.stopProgram(n)
	}
}

func (s *step) classify(n *note) treatment {
	sig := s.signalFor(n)
	switch {
	case n.isShell() && n.traps(sig) && s.trapWouldHarm(n):
		return wrapper
	case n.isShell() && !n.isInteractive() && (n.traps(sig) || n.Ignored.Has(sig)):
		if n.stopped && n.wasWaiting || !n.stopped && n.markBackground() {
			return waiting
		}
		return program
	case n.isLauncher() && len(n.children) > 0 && !n.hasExitTrap():
		return launcher
	case n.isShell() || n.known().Kind == known.Spawner:
		return wrapper
	case len(n.children) == 0 || !n.Masks || n.handles(sig) || n.Ignored.Has(sig):
		return program
	}
	n.wrapsProgram = slices.ContainsFunc(n.children, func(c *note) bool { return c.main && s.hasHandler(c) })
	if len(outputPipes(n)) > 0 {
		return relay
	}
	return wrapper
}

// trapWouldHarm reports whether the usual trap, which sends TERM to $!, would lose
// work: it would reach a server that needs another signal, or the end of a pipeline.
func (s *step) trapWouldHarm(shell *note) bool {
	if len(shell.children) == 0 {
		return false
	}
	last := shell.children[len(shell.children)-1]
	return s.pipes.readBy(last) != nil && last.Ignored.Has(syscall.SIGINT) && !shell.Ignored.Has(syscall.SIGINT) && last.feeder() != nil ||
		shell.has(func(n *note) bool { return s.wantsAnother(n) && s.signalFor(n) != syscall.SIGTERM })
}

// stopWrapper holds n, so that it starts nothing and keeps its pipes and files.
func (s *step) stopWrapper(n *note) {
	rule := s.belowHeld
	if n.hasExitTrap() {
		rule = s.belowExitTrap
	}
	if n.held = s.stopEach(n.children, rule); !n.held {
		s.endScript(n)
	}
}

// endScript signals a wrapper before it is continued, so that the rest of its script never runs.
func (s *step) endScript(n *note) {
	sig := syscall.SIGTERM // bash outlives INT and QUIT, and anything outlives WINCH
	switch {
	case n.isInteractive():
		sig = syscall.SIGHUP
	case s.order.Signal == syscall.SIGINT && n.isShell() && n.known().Command != "bash" && n.Caught.Has(syscall.SIGINT) && !n.Ignored.Has(syscall.SIGINT):
		sig = syscall.SIGINT // it dies of that as well, unless it has a trap for it
	}
	if n.ending.Sent&sigset.Of(sig, syscall.SIGTERM) == 0 {
		s.send(n, sig, EndScript)
	}
	n.had, n.ending.Script, n.treatment, n.stage = true, true, program, answering
}

func (s *step) stopLauncher(n *note) {
	rule := s.atOnce
	if n.treatment == relay {
		rule = s.belowHeld
	}
	if n.until == 0 || slices.ContainsFunc(n.children, func(c *note) bool { return c.listed }) {
		for _, c := range n.children {
			c.listed = true
		}
		s.stopEach(n.children, rule)
		// One with the signal pending would pass it on, or kill its child.
		n.held, n.until = n.had && len(n.children) > 0, s.now+launcherStay
		n.stayed = false
		return
	}
	if !n.stayed {
		n.stayed, n.until = true, s.now+launcherStay
	}
	if len(n.children) > 0 || s.now >= n.until && (n.isAsleep() || s.now >= s.order.HalfWay) {
		n.treatment = program
		s.stopProgram(n)
		return
	}
	s.wake(s.now + launcherLook)
}

// stopWaitingShell stops the foreground command, and then lets the trap run. A
// shell with a trap is held meanwhile, so that the trap runs under a watch.
func (s *step) stopWaitingShell(n *note) {
	ignores := n.Ignored.Has(s.signalFor(n))
	var foreground []*note
	for _, c := range n.children {
		if c.background && !c.wanted {
			s.cover(c, false)
		} else {
			foreground = append(foreground, c)
		}
	}
	busy := s.stopEach(foreground, s.belowWaiting)
	switch {
	case ignores:
		if !n.had {
			s.send(n, s.signalFor(n), Stop)
		}
	case busy:
		n.held = true
	default:
		n.treatment, n.watch = program, watch{probed: true}
		s.stopProgram(n)
	}
}

// cover goes through processes that are left alone, or left to their parents.
func (s *step) cover(n *note, doubted bool) {
	if !s.awaitsSlowTrap(n) {
		s.thaw(n)
	}
	if n.due {
		s.stop(n)
		return
	}
	if doubted {
		s.doubt(n)
	}
	for _, c := range n.children {
		s.cover(c, doubted)
	}
}
