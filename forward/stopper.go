package forward

import (
	"errors"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/drainit/drainit/forward/plan"
	"github.com/drainit/drainit/internal/exit"
	"github.com/drainit/drainit/internal/poll"
	"github.com/drainit/drainit/internal/process"
	"github.com/drainit/drainit/internal/terminal"
	"github.com/drainit/drainit/reaper"
	"github.com/drainit/drainit/supervisor/lifecycle"
)

const (
	// lookInterval is how often a stop looks at /proc unprompted. The kernel
	// does not tell a process that it has adopted another.
	lookInterval = 200 * time.Millisecond
	// unadoptedInterval replaces it where exits send no SIGCHLD either.
	unadoptedInterval = 25 * time.Millisecond
	// The rest between two looks grows with the number of processes, so that the
	// cost of a stop does not grow with its square.
	minRest        = 10 * time.Millisecond
	restPerProcess = 400 * time.Microsecond
	maxRest        = 500 * time.Millisecond
)

// Stopper carries out what package plan decides, and reports how the service's processes end.
type Stopper struct {
	loop     *poll.Loop
	view     *View
	terminal *terminal.Terminal
	observer Observer
	emit     func(lifecycle.Event)
	options  Options

	timer     *poll.Timer
	restUntil time.Duration
	sweep     *plan.Sweep  // nil until the first stop signal
	heirs     map[int]bool // adopted processes that have had it
	excused   map[int]int  // exit codes, by PID
	stopping  bool
	killing   bool
	following bool        // the service lives on in what it left
	last      exit.Status // of the service or, while following, of the last orphan
}

// NewStopper returns a stopper that does nothing until it is told to.
func NewStopper(loop *poll.Loop, view *View, terminal *terminal.Terminal, options Options, observer Observer, emit func(lifecycle.Event)) *Stopper {
	s := &Stopper{loop: loop, view: view, terminal: terminal, observer: observer, emit: emit, options: options, heirs: map[int]bool{}, excused: map[int]int{}}
	s.timer = loop.NewTimer(s.look)
	if !view.children.Adopts() {
		observer.Degraded("cannot become a subreaper: orphans are followed by their process group")
	}
	return s
}

// Begin marks the start of a stop, from which every exit counts.
func (s *Stopper) Begin() {
	s.stopping = true
	s.view.children.Identify()
}

// Stop begins the delivery of a stop signal.
func (s *Stopper) Stop(order lifecycle.Order) {
	first := s.sweep == nil
	s.sweep = plan.NewSweep(order)
	s.sweep.Group = s.options.Group
	if first && s.terminal.IsLent() && s.last.Code() == 128+int(syscall.SIGINT) {
		s.sweep.Interrupted = s.view.group
	}
	if s.view.Empty() {
		return
	}
	if s.view.blind() {
		s.observer.Degraded("/proc is missing: falling back to the process group and fixed waits")
	}
	s.look()
	for _, p := range s.view.seen {
		if p.State == process.Stopped { // or it could not act on a signal that its parent forwards
			_ = sendTo(p, syscall.SIGCONT)
		}
	}
}

// Kill sends SIGKILL to every descendant, until none is left.
func (s *Stopper) Kill() {
	s.killing = true
	s.look()
}

// Finish ends the signalling, so that a later hook is left alone.
func (s *Stopper) Finish() {
	s.stopping, s.killing, s.sweep = false, false, nil
	s.timer.Stop()
}

func (s *Stopper) look() {
	if s.killing {
		s.view.KillAll()
		s.timer.After(minRest)
		return
	}
	if s.sweep == nil {
		return
	}
	snapshot, err := s.view.Look()
	now := s.loop.Now()
	if s.timer.At(now + lookInterval); err != nil {
		return
	}
	next := s.sweep.Step(now, snapshot)
	for _, delivery := range next.Deliveries {
		s.deliver(delivery)
	}
	for _, p := range next.Spared {
		s.inherit(p)
		s.observer.Spared(p)
	}
	rest := min(max(time.Duration(len(snapshot.Processes))*restPerProcess, minRest), maxRest)
	s.restUntil = now + rest
	s.timer.At(min(next.Next, now+max(rest, lookInterval)))
	s.emit(lifecycle.Reachable(s.view.children.HasHelpers() || slices.ContainsFunc(snapshot.Processes, func(p process.Process) bool {
		return p.Top && !denied(p.PID)
	})))
}

func (s *Stopper) deliver(d plan.Delivery) {
	to := d.To
	if d.Group {
		to = process.Process{ID: process.ID{PID: -to.Group}}
	}
	switch err := sendTo(to, d.Signal); {
	case errors.Is(err, unix.EPERM):
		s.observer.Denied(to, d.Signal)
	case err == nil:
		if d.Signal != syscall.SIGSTOP && d.Signal != syscall.SIGTSTP {
			_ = sendTo(to, syscall.SIGCONT) // a stopped process acts on no signal
		}
		s.inherit(to)
		s.observer.Sent(to, d.Signal)
	}
}

// inherit makes an adopted process a receiver of forwarded signals.
func (s *Stopper) inherit(p process.Process) {
	if p.Parent == self && len(s.view.service) == 0 {
		s.heirs[p.PID] = true
	}
}

// Follow makes the service of what it left. Where that cannot be seen, Settle
// takes the last child to exit for it.
func (s *Stopper) Follow() {
	s.following = true
	snapshot, _ := s.view.Look()
	for _, p := range snapshot.Processes {
		if p.Parent == self {
			s.view.service = append(s.view.service, p.PID)
			s.observer.Followed(p)
		}
	}
}

// Excuse records that a process is about to exit with a code that drainit has caused.
func (s *Stopper) Excuse(pid, code int) { s.excused[pid] = code }

// Reaped must be given every exit.
func (s *Stopper) Reaped(e reaper.Exit) {
	delete(s.heirs, e.PID)
	s.timer.NoLaterThan(s.restUntil) // it may have left orphans
	switch wasService := s.view.forget(e); {
	case e.Failed || e.Role.IsHelper():
	case wasService:
		s.following, s.last = false, e.Status
		s.timer.At(0)
		s.emit(lifecycle.ServiceExited{Status: e.Status, Refused: e.Code() != 0 && e.Code() == s.excused[e.PID]})
	case e.Killed: // the lifecycle knows of its own SIGKILL, and any other was for a helper
	case s.following:
		s.last = e.Status
	case s.stopping && e.Code() != s.excused[e.PID]:
		s.emit(lifecycle.Ended{Status: e.Status})
	}
}

// Settle reports the end of the last descendant, which no single event marks.
// It must be called after each turn of the loop.
func (s *Stopper) Settle() {
	s.view.dropEmptyGroup()
	if !s.stopping && !s.following || len(s.view.service) > 0 {
		return
	}
	if !s.view.Empty() {
		if !s.view.children.Adopts() {
			s.timer.NoLaterThan(s.loop.Now() + unadoptedInterval)
		}
		return
	}
	if s.following {
		s.following = false
		s.emit(lifecycle.ServiceExited{Status: s.last, Final: true})
	}
	s.emit(lifecycle.Empty{})
}

// Stragglers returns the processes that are left, and why.
func (s *Stopper) Stragglers() []plan.Straggler {
	sweep := s.sweep
	if sweep == nil {
		sweep = plan.NewSweep(lifecycle.Order{Signal: syscall.SIGTERM})
	}
	snapshot, _ := s.view.Look()
	stragglers := sweep.Explain(snapshot)
	for i, straggler := range stragglers {
		if denied(straggler.PID) {
			stragglers[i].Cause = plan.Denied
		}
	}
	return stragglers
}
