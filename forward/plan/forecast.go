package plan

import (
	"slices"
	"syscall"
	"time"

	"github.com/drainit/drainit/internal/clock"
	"github.com/drainit/drainit/internal/lifecycle"
	"github.com/drainit/drainit/internal/process"
)

// maxForecastSteps bounds a forecast for a long chain of processes that wait for each other.
const maxForecastSteps = 64

// Forecast is what a stop would do with one process.
type Forecast struct {
	process.Process
	Depth  int // below the service, or below an orphan
	Role   Role
	Reason Reason
	// Paused means that it is paused while its children stop.
	Paused bool

	// Signal is the first that drainit sends it, or zero. It comes At that time if the
	// process has not ended by then, or with AfterOthers once those that it waits for have ended.
	Signal      syscall.Signal
	At          time.Duration
	AfterOthers bool

	// Depends says what drainit cannot know of the result.
	Depends string
	Risk    Risk

	unsureOfTrap bool // only the signal itself shows whether the shell is blocked
}

// newPreview returns a planner that takes every shell to act on its signal at once.
func newPreview(options Options, order lifecycle.Order) *Planner {
	p := New(options)
	p.preview = true
	p.Begin(order)
	return p
}

// Foresee plays a whole stop that begins at now, and returns its processes, each before
// its children. It takes a process to end when it has had its signal, and not before.
func Foresee(snapshot Snapshot, options Options, order lifecycle.Order, now time.Duration) []Forecast {
	p := newPreview(options, order)
	plan := p.Step(now, snapshot)
	nodes, forecasts := p.outline()
	afterExits := false
	for range maxForecastSteps {
		p.record(forecasts, plan, now, afterExits)
		before := len(snapshot.Processes)
		snapshot = p.withoutTheEnded(snapshot)
		afterExits = len(snapshot.Processes) < before
		if !afterExits {
			now = p.nextTurn()
		}
		if now == clock.Never {
			break
		}
		plan = p.Step(now, snapshot)
	}
	ordered := make([]Forecast, len(nodes))
	for i, n := range nodes {
		ordered[i] = *forecasts[n.PID]
		ordered[i].Depends, ordered[i].Risk = p.dependsOn(n, ordered[i]), p.riskOf(n, ordered[i])
	}
	return ordered
}

// outline returns the live processes in the order of a tree, and a forecast for each that has yet to be filled in.
func (p *Planner) outline() (nodes []*node, forecasts map[int]*Forecast) {
	forecasts = map[int]*Forecast{}
	var add func(n *node, depth int)
	add = func(n *node, depth int) {
		nodes, forecasts[n.PID] = append(nodes, n), &Forecast{Process: n.Process, Depth: depth, Role: n.userRole(), Reason: leftToParent}
		forecasts[n.PID].unsureOfTrap = n.isShell() && n.lastPlacement() == unsure
		for _, c := range n.children {
			add(c, depth+1)
		}
	}
	for _, isService := range []bool{true, false} {
		for _, n := range p.live {
			if n.above() == nil && n.service == isService {
				add(n, 0)
			}
		}
	}
	return nodes, forecasts
}

// record keeps the first reason and the first signal of each process.
func (p *Planner) record(forecasts map[int]*Forecast, plan Plan, now time.Duration, afterExits bool) {
	for _, n := range p.live {
		f := forecasts[n.PID]
		f.Paused = f.Paused || n.state == paused
		if f.Reason == leftToParent && n.isOwn() && n.state != signalled {
			f.Reason = n.reason
		}
	}
	for _, send := range plan.Sends {
		for _, f := range recipients(forecasts, send) {
			if f.Reason == leftToParent {
				f.Reason = send.Reason
			}
			if f.Signal == 0 {
				f.Signal, f.At, f.AfterOthers = send.Signal, now, afterExits
			}
		}
	}
}

func recipients(forecasts map[int]*Forecast, send Send) (found []*Forecast) {
	switch {
	case !send.Purpose.Stops():
	case send.To.PID > 0:
		found = append(found, forecasts[send.To.PID])
	default:
		for _, f := range forecasts {
			if f.Group == -send.To.PID {
				found = append(found, f)
			}
		}
	}
	return found
}

// withoutTheEnded returns the snapshot less the processes that have had their signal,
// with the children that they answer for, and less the launchers that have no child left.
func (p *Planner) withoutTheEnded(snapshot Snapshot) Snapshot {
	ended := map[int]bool{}
	for _, n := range p.live {
		obeys := n.state == signalled && n.signalHandler != process.IgnoresSignal
		ended[n.PID] = obeys || n.state == launching && len(n.children) == 0 || !n.Top && ended[n.Parent]
	}
	snapshot.Processes = slices.DeleteFunc(slices.Clone(snapshot.Processes), func(p process.Process) bool { return ended[p.PID] })
	snapshot.Service = slices.DeleteFunc(slices.Clone(snapshot.Service), func(pid int) bool { return ended[pid] })
	return snapshot
}

// nextTurn returns when the first of the processes that wait has its turn.
func (p *Planner) nextTurn() time.Duration {
	next := clock.Never
	for _, n := range p.live {
		if n.state == waiting {
			next = min(next, n.until)
		}
	}
	return next
}
