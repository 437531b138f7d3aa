// Package plan is the rule of who gets a stop signal, and when: a wrapped program
// stops as if every wrapper had used exec. It has no clock and does no I/O. Its
// answers depend only on the snapshots and times that it is given.
//
// docs/shutdown.md states the rule, and testdata shows it at work.
package plan

import (
	"slices"
	"syscall"
	"time"

	"github.com/drainit/drainit/internal/clock"
	"github.com/drainit/drainit/internal/lifecycle"
	"github.com/drainit/drainit/internal/process"
)

// soon is the pause before a look that waits for another process to be scheduled.
const soon = time.Millisecond

// Snapshot is drainit's descendants at one moment.
type Snapshot struct {
	Processes []process.Process // each after its parent
	Details   process.Details
	// Service lists the processes that are the service: one, or what a daemon
	// left. It is empty once the service has exited.
	Service []int
	// Hook means that the service is a start-up hook.
	Hook bool
	// Home is the session in which orphans find a parent, or -1 if drainit cannot adopt them.
	Home int
	// Died is the signal that killed the service, or zero.
	Died syscall.Signal
}

// Options are the settings that the rule depends on.
type Options struct {
	Launchers []string // beyond those of the table
	// Group makes each order begin with the service's whole process group.
	Group bool
	// Jobs means that the service is run once for each job, so what it has left may be part of one.
	Jobs bool
	// Interrupted, unless zero, is a process group that has had Ctrl-C.
	Interrupted int
}

// Purpose is why a signal is sent.
type Purpose int

// The purposes.
const (
	Control   Purpose = iota // to hold, freeze, probe or continue a process
	Stop                     // the stop signal
	EndScript                // to a wrapper whose children have stopped
	Force                    // the abrupt signal, to a server that is out of time
	Discard                  // SIGKILL, to an idler that ignores the stop signal
)

// Send is one signal. A negative PID is a process group.
type Send struct {
	To      process.Process
	Signal  syscall.Signal
	Purpose Purpose
	Handled bool
	Shell   bool
}

// Pipe is one that a program reads and its descendants write.
type Pipe struct {
	Reader process.Process
	FD     int
}

// Plan is the outcome of one step, to be carried out in the order of its fields.
type Plan struct {
	Members []Member // new, or changed
	Keep    []Pipe   // to be held open, and emptied once the reader has gone
	Sends   []Send
	Spared  []process.Process // they have had the signal from their parents
	// Next is when a step is due even if no process ends.
	Next time.Duration
}

// Planner remembers a stop from one step to the next.
type Planner struct {
	*tree
	order   lifecycle.Order
	pipes   pipes
	began   time.Duration
	fresh   bool // no step has been taken for this order
	hadSent bool
}

// New returns a planner that needs an order before its first step.
func New(options Options) *Planner { return &Planner{tree: newTree(options)} }

// Begin starts the delivery of a signal: the first, or the next of a ladder.
// Wrappers stay held, and whatever was due to be stopped still is.
func (p *Planner) Begin(order lifecycle.Order) {
	p.order, p.fresh = order, true
	for _, n := range p.notes {
		if !n.held {
			n.delivery = delivery{}
		}
	}
}

// step is one plan in the making.
type step struct {
	*Planner
	now  time.Duration
	plan Plan
}

// Step returns what to do now.
func (p *Planner) Step(now time.Duration, snapshot Snapshot) Plan {
	s := &step{Planner: p, now: now, plan: Plan{Next: clock.Never}}
	tops := p.link(snapshot)
	if p.looks == 1 {
		p.began, p.pipes = now, findPipes(p.live)
	}
	if p.fresh {
		p.fresh = false
		s.signalGroup()
	}
	s.stopTops(tops)
	s.holdAndContinue()
	s.plan.Members = changedMembers(p.live)
	return s.plan
}

func (s *step) wake(at time.Duration) { s.plan.Next = min(s.plan.Next, at) }

// reached reports whether a time has come, and asks for a step then if it has not.
func (s *step) reached(at time.Duration) bool {
	if at > s.now {
		s.wake(at)
	}
	return at <= s.now
}

func (s *step) send(n *note, sig syscall.Signal, purpose Purpose) {
	s.plan.Sends = append(s.plan.Sends, Send{n.Process, sig, purpose, n.handles(sig), n.isShell()})
	if purpose != Control {
		s.noteSignal(n, sig)
		n.byDrainit, s.hadSent = true, true
		n.ending.Script = n.ending.Script || purpose == EndScript
		n.ending.Forced = n.ending.Forced || purpose == Force
	}
}

// holdAndContinue makes the kernel agree with the notes. Whatever this step has
// not asked to keep stopped is continued, so no path can leave a process stopped.
func (s *step) holdAndContinue() {
	var holds []Send
	keepsBelow := map[*note]bool{}
	for _, n := range slices.Backward(s.live) {
		keep, looksStopped := n.held || n.frozen, n.State == process.Stopped
		keepsBelow[n.parent] = keepsBelow[n.parent] || keep || keepsBelow[n]
		switch {
		case keep && !n.stopped:
			holds = append(holds, Send{To: n.Process, Signal: syscall.SIGSTOP})
			s.wake(s.now + soon) // it may have forked since the snapshot
		case keep && n.State == process.Sleeping: // another process has continued it
			holds = append(holds, Send{To: n.Process, Signal: syscall.SIGSTOP})
		// su, sudo and script stop when their child does, and continue it when they are continued.
		case !keep && (n.stopped || looksStopped && (n.due || n.foundStopped) && !keepsBelow[n] && !suspends(s.order.Signal)):
			s.send(n, syscall.SIGCONT, Control)
		}
		n.stopped, n.foundStopped = keep, n.foundStopped && keepsBelow[n]
	}
	slices.Reverse(holds) // a parent first, so that it does not see its child stop
	s.plan.Sends = append(holds, s.plan.Sends...)
}

func suspends(sig syscall.Signal) bool { return sig == syscall.SIGSTOP || sig == syscall.SIGTSTP }
