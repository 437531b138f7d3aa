// Package plan is the rule of who gets a stop signal, and when.
package plan

import (
	"slices"
	"syscall"
	"time"

	"github.com/drainit/drainit/internal/process"
	"github.com/drainit/drainit/internal/sigset"
	"github.com/drainit/drainit/supervisor/lifecycle"
)

const (
	// forwardGrace is the time for a forwarded signal to show in the handlers
	// of the process that got it.
	forwardGrace = 500 * time.Millisecond
	// blindGrace replaces forwardGrace where handlers cannot be seen. A worker
	// that was signalled has this long to finish before it risks a second
	// signal, and one that was not still has most of a 10 s window.
	blindGrace = 3 * time.Second
	// pipeGrace is the time for a reader to finish after its last writer.
	pipeGrace = time.Second
)

// ignoredByDefault are the signals that do nothing without a handler.
var ignoredByDefault = sigset.Of(syscall.SIGWINCH, syscall.SIGURG, syscall.SIGCONT, syscall.SIGCHLD)

// Snapshot is drainit's descendants at one moment.
type Snapshot struct {
	Processes    []process.Process // each after its parent
	SeesHandlers bool
	// Service lists the processes that are the service: one, or what a daemon
	// left. It is empty once the service has exited.
	Service []int
	// Died is the signal that killed the service, or zero.
	Died syscall.Signal
}

func (s Snapshot) isService(p process.Process) bool { return slices.Contains(s.Service, p.PID) }

// Delivery is one signal to send.
type Delivery struct {
	To     process.Process
	Signal syscall.Signal
	Group  bool // to its whole process group
}

// progress is how far a sweep has come with one process.
type progress int

const (
	shielded  progress = iota // a live parent answers for it
	due                       // it is signalled at note.at, unless it reads a pipe
	signalled                 // by drainit, or by the terminal
	spared                    // its parent has signalled it
)

type note struct {
	progress progress
	at       time.Duration
	parent   *note // its last parent other than drainit
	late     bool  // it started after the first step
	handles  bool  // it was seen able to act on its signal, and so to forward it
	caught   bool  // it was seen with a handler, while it ran this program
	caughtAs process.Image
	drainBy  time.Duration // for a pipe reader whose writers have gone
}

// Sweep decides who gets one stop signal, and when. It has no clock and does no
// I/O: its answers depend only on the snapshots and times that it is given.
type Sweep struct {
	order lifecycle.Order
	// Group makes the first step signal the service's whole process group.
	Group bool
	// Interrupted, unless zero, is a process group that has had Ctrl-C.
	Interrupted int

	notes   map[process.ID]*note
	service *note // nil if the service had exited before the first step
	begun   bool
}

// NewSweep returns a sweep that has signalled nobody.
func NewSweep(order lifecycle.Order) *Sweep {
	return &Sweep{order: order, notes: map[process.ID]*note{}}
}

// Plan is the outcome of one step.
type Plan struct {
	Deliveries []Delivery
	Spared     []process.Process
	// Next is when a step is due even if no process changes.
	Next time.Duration
}

// Step returns what to send now. docs/shutdown.md gives the rules.
func (w *Sweep) Step(now time.Duration, s Snapshot) Plan {
	plan := Plan{Next: lifecycle.Never}
	byPID := w.takeNotes(s)
	pipes := w.newPipeGraph(s, byPID)
	for _, p := range s.Processes {
		n := byPID[p.PID]
		switch {
		case n.progress != shielded:
		case s.isService(p):
			n.progress = due
		case p.Top && len(s.Service) == 0:
			n.progress, n.at = due, now+w.grace(n, s)
		}
		if n.progress != due {
			continue
		}
		at := n.at
		if p.Piped && !s.isService(p) {
			at = max(at, n.drainedAt(now, pipes.isFed(p)))
		}
		sig := w.signalFor(p, s)
		switch {
		case at > now:
			plan.Next = min(plan.Next, at)
		case n.handlerHasGone(p, sig):
			// A second signal would kill it.
			n.progress, plan.Spared = spared, append(plan.Spared, p)
		default:
			w.deliver(&plan, now, p, s, byPID)
		}
	}
	w.begun = true
	return plan
}

// takeNotes records what must be known of each process after its parent is
// gone, and forgets processes that have exited.
func (w *Sweep) takeNotes(s Snapshot) map[int]*note {
	byPID := make(map[int]*note, len(s.Processes))
	for _, p := range s.Processes {
		n := w.notes[p.ID]
		if n == nil {
			n = &note{late: w.begun}
			w.notes[p.ID] = n
			if !w.begun && w.Interrupted != 0 && p.Group == w.Interrupted && !p.Ignored.Has(syscall.SIGINT) {
				n.progress = signalled
			}
		}
		byPID[p.PID] = n
		if !p.Top {
			n.parent = byPID[p.Parent]
		}
		if s.isService(p) {
			w.service = n
		}
		sig := w.signalFor(p, s)
		n.handles = n.handles || p.Handles(sig)
		if p.Caught.Has(sig) && !p.Newborn {
			n.caught, n.caughtAs = true, p.Image
		}
	}
	if len(w.notes) > 2*len(byPID)+1024 {
		for id := range w.notes {
			if byPID[id.PID] == nil {
				delete(w.notes, id)
			}
		}
	}
	return byPID
}

// grace returns how long an adopted process waits for a signal that its parent
// may have forwarded to take effect.
func (w *Sweep) grace(n *note, s Snapshot) time.Duration {
	switch {
	case w.service == nil && !n.late && n.parent == nil:
		return 0 // nobody had been signalled
	case !s.SeesHandlers:
		// A service that died of the signal is taken to have had no handler.
		if s.Died != 0 || w.service == nil {
			return 0
		}
		return blindGrace
	case n.parent != nil && !n.parent.handles:
		return 0
	case n.parent == nil && !n.late && !w.service.handles:
		return 0 // an old orphan, which only the service could have signalled
	}
	return forwardGrace
}

// handlerHasGone reports whether a one-shot handler has fired. An exec also
// removes handlers, but changes the image.
func (n *note) handlerHasGone(p process.Process, sig syscall.Signal) bool {
	return n.caught && n.caughtAs.Same(p.Image) && !p.Caught.Has(sig)
}

// drainedAt returns when a pipe reader has had its time to finish.
func (n *note) drainedAt(now time.Duration, fed bool) time.Duration {
	if fed {
		n.drainBy = 0
		return lifecycle.Never
	}
	if n.drainBy == 0 {
		n.drainBy = now + pipeGrace
	}
	return n.drainBy
}

// signalFor returns the signal that stops p.
func (w *Sweep) signalFor(p process.Process, s Snapshot) syscall.Signal {
	sig := w.order.Signal
	if w.order.Chosen {
		return sig
	}
	if graceful := gracefulFor(p, s.SeesHandlers); graceful != 0 {
		return graceful
	}
	switch {
	case w.order.ServerOnly && (!p.Shell || !p.Caught.Has(sig)):
		return syscall.SIGTERM
	case p.Ignored.Has(sig) && !p.Ignored.Has(syscall.SIGTERM) && !s.isService(p):
		return syscall.SIGTERM // a shell starts background jobs with INT ignored
	}
	return sig
}

func (w *Sweep) deliver(plan *Plan, now time.Duration, p process.Process, s Snapshot, byPID map[int]*note) {
	sig := w.signalFor(p, s)
	if w.Group && s.isService(p) && p.Group == p.PID {
		w.deliverToGroup(plan, p, s, byPID)
		return
	}
	byPID[p.PID].progress = signalled
	plan.Deliveries = append(plan.Deliveries, Delivery{To: p, Signal: sig})

	var wait time.Duration
	switch {
	case !p.Shell:
		return
	case ignores(p, sig):
	case sig == syscall.SIGINT && s.SeesHandlers && !p.Caught.Has(syscall.SIGTERM):
		// A shell with no traps still catches INT. It assumes that a terminal
		// sent it to the command as well, and goes on waiting.
		wait = forwardGrace
	default:
		return
	}
	for _, child := range s.Processes {
		if n := byPID[child.PID]; child.Parent == p.PID && n.progress == shielded {
			n.progress, n.at = due, now+wait
		}
	}
}

// deliverToGroup uses one kill, which no fork can outrun, unless a server in the
// group needs a signal of its own.
func (w *Sweep) deliverToGroup(plan *Plan, leader process.Process, s Snapshot, byPID map[int]*note) {
	sig, uniform := w.signalFor(leader, s), true
	var each []Delivery
	for _, p := range s.Processes {
		if p.Group == leader.Group {
			byPID[p.PID].progress = signalled
			each = append(each, Delivery{To: p, Signal: w.signalFor(p, s)})
			uniform = uniform && w.signalFor(p, s) == sig
		}
	}
	if uniform {
		each = []Delivery{{To: leader, Signal: sig, Group: true}}
	}
	plan.Deliveries = append(plan.Deliveries, each...)
}

func ignores(p process.Process, sig syscall.Signal) bool {
	return p.Ignored.Has(sig) || ignoredByDefault.Has(sig) && !p.Handles(sig)
}

// Reached reports whether the process has had the stop signal, from anyone.
func (w *Sweep) Reached(id process.ID) bool {
	n := w.notes[id]
	return n != nil && n.progress >= signalled
}
