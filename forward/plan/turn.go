package plan

import (
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/drainit/drainit/forward/known"
	"github.com/drainit/drainit/internal/clock"
	"github.com/drainit/drainit/internal/process"
)

// longestSleep bounds the sleep that is left to end by itself when there is no last call.
const longestSleep = 15 * time.Second

// A rule returns the time at which a command's turn comes.
type rule func(command *note) time.Duration

// stopTops stops the service and what is orphaned meanwhile, and older orphans after them.
func (s *step) stopTops(tops []*note) {
	isOlder := func(n *note) bool { return !n.service && n.parent == nil && n.first == 1 }
	var current, older []*note
	for _, n := range tops {
		if isOlder(n) {
			older = append(older, n)
		} else {
			current = append(current, n)
		}
	}
	s.stopEach(current, func(n *note) time.Duration {
		switch {
		case n.service && s.snapshot.Hook && !n.isIdler() && !s.hasOwnHandler(n):
			return s.order.HalfWay // a hook is a unit of work
		case n.service || n.first == 1:
			return s.now
		case n.Masks:
			return s.belowHeld(n) // it began during the stop
		}
		n.doubted = s.hadSent // nothing shows whose it was
		return s.now
	})
	s.stopEach(older, func(n *note) time.Duration {
		switch {
		case len(current) == 0 && s.options.Jobs:
			return s.belowHeld(n)
		case len(current) == 0 || n.wanted:
			return s.now
		case n.has((*note).listens):
			return s.order.ThreeQuarters
		}
		return s.order.HalfWay
	})
}

// stopEach stops each of some siblings whose turn has come. It reports whether
// any is left that its parent must wait for.
func (s *step) stopEach(siblings []*note, rule rule) (busy bool) {
	lastUser := -1 // the youngest that may be using an older one's socket
	for i, n := range slices.Backward(siblings) {
		if lastUser < 0 && n.has(func(d *note) bool { return len(d.children) == 0 && !d.isIdler() && s.pipes.readBy(d) == nil }) {
			lastUser = i
		}
	}
	for i, n := range siblings {
		n.command = true
		if s.thaw(n); !n.due {
			n.due = s.reached(s.turnOf(n, rule, i < lastUser))
		}
		if n.due {
			s.stop(n)
		} else {
			s.cover(n, false)
		}
		busy = busy || !s.pipes.waitsForAncestor(n) && (!n.ignored || len(n.children) > 0)
	}
	return busy
}

// turnOf returns the latest of the times for which a command has to wait.
func (s *step) turnOf(n *note, rule rule, hasUsers bool) time.Duration {
	at := s.now
	wait := func(until time.Duration, why Cause) {
		if until > at {
			at, n.waitsFor = until, why
		}
	}
	wait(rule(n), LeftAlone)
	if at > s.now && n.aloneSince == 0 {
		n.aloneSince = s.looks
	}
	if s.needsTimeInDoubt(n) {
		wait(s.order.HalfWay, Doubted)
	}
	if hasUsers && n.has((*note).listens) {
		wait(s.order.ThreeQuarters, Serving)
	}
	if pipe := s.pipes.readBy(n); pipe != nil && pipe.holdsUp(n) {
		wait(s.turnOfReader(n, pipe), Reading)
	}
	return at
}

// needsTimeInDoubt reports whether a second signal could come, and would do harm.
func (s *step) needsTimeInDoubt(n *note) bool {
	switch row := n.known(); {
	case !n.doubted:
		return false
	case row.Kind == known.Server && !row.Quiet && (row.Stop != 0 || row.CutsRequests): // a second changes nothing
		return false
	case !n.Masks:
		return !n.isIdler() && s.snapshot.Died == 0
	}
	// A shell started this with &, and then executed the parent, which knows nothing of it.
	inherited := n.parent != nil && !n.parent.isShell() && !n.Forked && (n.Ignored &^ n.parent.Ignored).Has(syscall.SIGQUIT)
	return n.handled && !inherited // one with no handler would be dead of the first
}

func (s *step) atOnce(*note) time.Duration { return s.now }

// belowHeld is the rule below a held shell, cron or xargs.
func (s *step) belowHeld(n *note) time.Duration {
	// A subshell that has run from the start is a part of its script, and no job.
	neverEnds := n.known().Kind == known.Spawner || n.isMainThroughout() && (s.isOld(n) || n.isShell() && n.Forked && len(n.children) > 0 || n.startsJobs())
	if n.isIdler() || neverEnds || s.hasHandler(n) || s.onlyIdles(n) || n.has((*note).listens) {
		return s.now
	}
	return s.order.HalfWay
}

// belowWaiting is the rule for the foreground command of a shell that traps or ignores the signal.
func (s *step) belowWaiting(n *note) time.Duration {
	switch {
	case n.background || s.onlyIdles(n) || n.has((*note).listens):
		return s.now
	case !n.main || !s.hasHandler(n): // a unit of work, which the trap protects, or a short sleep
		return clock.Never
	case s.isOld(n):
		return s.now
	}
	return s.order.HalfWay
}

// belowExitTrap is for a shell that may or may not have a trap for the signal
// too. Only a later command in the foreground can be a unit that one protects.
func (s *step) belowExitTrap(n *note) time.Duration {
	switch {
	case n.isIdler() && !s.onlyIdles(n) && !n.looksBackground():
		return clock.Never
	case n.main || n.looksBackground() || s.onlyIdles(n) || n.has((*note).listens):
		return s.belowHeld(n)
	case s.hasHandler(n):
		return s.order.HalfWay
	}
	return clock.Never
}

func (s *step) isOld(n *note) bool { return n.firstAge > s.order.Grace }

// onlyIdles reports whether a command does nothing but wait beyond the last
// call. A shorter sleep is left to end: killing it would set $?, and so trip
// set -e, or cut the job that it is a part of.
func (s *step) onlyIdles(n *note) bool {
	if n.isIdler() {
		return n.known().Length()-n.Age > min(s.order.HalfWay, s.began+longestSleep)-s.now
	}
	return (n.isShell() || n.isLauncher()) && len(n.children) > 0 && !slices.ContainsFunc(n.children, func(c *note) bool { return !s.onlyIdles(c) })
}

// hasHandler reports whether a command, or something in it, will act on the
// signal. What a job starts once it has been left alone is part of the job.
func (s *step) hasHandler(command *note) bool {
	return command.has(func(n *note) bool {
		sig := s.signalFor(n)
		switch {
		case command.aloneSince != 0 && n.first > command.aloneSince:
			return false
		case n.isShell():
			return n.traps(sig) && (!n.Forked || n.State != process.Running) // a new child still has its parent's traps
		case n.known().Kind == known.Launcher || n.known().Kind == known.Spawner:
			return false
		case n.loading && (n.State == process.Running || n.State == process.Uninterruptible): // an exec resets handlers after the name
			return false
		case n.runtime() == process.Python && sig == syscall.SIGINT:
			sig = syscall.SIGTERM
		}
		n.hadHandler = n.hadHandler || n.handles(sig) || !n.Masks && n.Threads > 1 // as Go, Node and the JVM would show
		return n.hadHandler
	})
}

// hasOwnHandler is hasHandler, less the programs whose runtime may be showing one for them.
func (s *step) hasOwnHandler(command *note) bool {
	return s.hasHandler(command) && command.has(func(n *note) bool { return n.hadHandler && !n.mayFeign() || n.isShell() && n.traps(s.signalFor(n)) })
}

// isMainThroughout tells the container's own program from the main step of one job.
func (n *note) isMainThroughout() bool {
	above := n.above()
	return above != nil && n.main && (above.above() == nil || above.isMainThroughout())
}

// startsJobs reports whether a command is a loop, which never finishes, and not
// one job. A script shows that it is by running the same thing a second time.
func (n *note) startsJobs() bool {
	if !n.isShell() && !n.isLauncher() {
		return n.known().Kind == known.Spawner
	}
	return slices.ContainsFunc(n.children, func(c *note) bool {
		if c.isIdler() || c.Forked || c.loading {
			return c.startsJobs()
		}
		if n.jobs == nil {
			n.jobs = map[string]*note{}
		}
		line := c.known().Command + " " + strings.Join(c.known().Args, " ")
		earlier := n.jobs[line]
		if earlier == nil {
			n.jobs[line] = c
		}
		return earlier != nil && !earlier.lives() || c.startsJobs()
	})
}
