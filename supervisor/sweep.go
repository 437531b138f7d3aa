package supervisor

import (
	"errors"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/drainit/drainit/forward"
	"github.com/drainit/drainit/internal/logging"
	"github.com/drainit/drainit/internal/poll"
	"github.com/drainit/drainit/internal/procfs"
	"github.com/drainit/drainit/supervisor/lifecycle"
)

const (
	// sweepInterval is how often a stop looks at /proc unprompted. The kernel
	// does not tell a process that it has adopted another.
	sweepInterval = 200 * time.Millisecond
	// unadoptedInterval replaces it where exits send no SIGCHLD either.
	unadoptedInterval = 25 * time.Millisecond
	// The rest between two looks grows with the number of processes, so that the
	// cost of a stop does not grow with its square.
	minRest        = 10 * time.Millisecond
	restPerProcess = 400 * time.Microsecond
	maxRest        = 500 * time.Millisecond
)

// sweeper carries out what forward.Sweep decides.
type sweeper struct {
	sweep      *forward.Sweep // nil until the first stop signal
	order      forward.Order
	sweepTimer *poll.Timer
	restUntil  time.Duration
	delivered  int

	procFailed bool                   // at the start of the sweep
	inputs     []string               // pipes that the service was given as stdin
	seen       map[int]procfs.Process // the last snapshot, where it is needed
}

func (s *supervisor) initSweeper() {
	s.sweepTimer = s.loop.NewTimer(func() {
		switch {
		case s.state.Phase == lifecycle.Stopping && s.sweep != nil:
			s.sweepOnce(s.snapshot())
		case s.state.Phase == lifecycle.Killing:
			snapshot, _ := s.snapshot()
			s.killAll(snapshot)
		}
	})
}

func (s *supervisor) beginSweep(order forward.Order) {
	s.sweep, s.order = forward.NewSweep(order), order
	s.sweep.Group = s.config.Group
	if s.terminal.IsLent() && s.state.Request == 0 && s.ended.Code() == 128+int(syscall.SIGINT) {
		s.sweep.Interrupted = s.group
	}
	if s.reaper.Adopts() && !s.reaper.HasChildren() {
		return
	}
	snapshot, err := s.snapshot()
	if err != nil {
		s.procFailed = true
		snapshot, err = s.snapshot()
	}
	if !snapshot.SeesHandlers {
		s.log.Debug(logging.Fallback, "/proc is missing or shows no signal handlers: falling back to the process group and fixed waits")
	}
	s.sweepOnce(snapshot, err)
	for _, p := range snapshot.Processes {
		if p.State == procfs.Stopped { // or it could not act on a signal that its parent forwards
			_ = forward.SendTo(p, syscall.SIGCONT)
		}
	}
}

func (s *supervisor) sweepOnce(snapshot forward.Snapshot, err error) {
	now := s.now()
	if err != nil {
		s.sweepTimer.At(now + sweepInterval)
		return
	}
	plan := s.sweep.Step(now, snapshot)
	for _, delivery := range plan.Deliveries {
		s.deliver(delivery, snapshot)
	}
	for _, p := range plan.Spared {
		s.inherit(p)
		s.log.Info(logging.StopSignalSpared, describe(p)+" has had the stop signal from its parent", processFields(p)...)
	}
	s.step(lifecycle.Event{Kind: lifecycle.Reachable, OK: len(s.helpers) > 0 || slices.ContainsFunc(snapshot.Processes, func(p procfs.Process) bool {
		return p.Top && !denied(p)
	})})

	rest := min(max(time.Duration(len(snapshot.Processes))*restPerProcess, minRest), maxRest)
	s.restUntil = now + rest
	s.sweepTimer.At(min(plan.Next, now+max(rest, sweepInterval)))
}

// sweepSoon looks again after an exit, which may have left orphans.
func (s *supervisor) sweepSoon() { s.sweepTimer.NoLaterThan(s.restUntil) }

func denied(p procfs.Process) bool { return errors.Is(forward.Send(p.PID, 0), unix.EPERM) }

func (s *supervisor) deliver(d forward.Delivery, snapshot forward.Snapshot) {
	to := d.To
	if d.Group {
		to = procfs.Process{ID: procfs.ID{PID: -to.Group}}
	}
	switch err := forward.SendTo(to, d.Signal); {
	case errors.Is(err, unix.EPERM):
		s.logDenied(to, d.Signal)
	case err == nil:
		if !suspends(d.Signal) {
			_ = forward.SendTo(to, syscall.SIGCONT) // a stopped process acts on no signal
		}
		s.inherit(to)
		s.logDelivery(to, d.Signal, snapshot.SeesHandlers && to.PID > 0)
	}
}

func suspends(sig syscall.Signal) bool { return sig == syscall.SIGSTOP || sig == syscall.SIGTSTP }

// inherit makes an adopted process a receiver of forwarded signals.
func (s *supervisor) inherit(p procfs.Process) {
	if p.Parent == s.pid && len(s.service) == 0 {
		s.heirs[p.PID] = true
	}
}

func (s *supervisor) kill() {
	snapshot, _ := s.snapshot()
	stragglers := s.stragglers(snapshot)
	s.killAll(snapshot)
	s.logKill(stragglers)
}

// killAll is repeated until nothing is left, because a process may fork between
// the snapshot and the signal. A signal to a group or to everyone has no such gap.
func (s *supervisor) killAll(snapshot forward.Snapshot) {
	s.sweepTimer.After(minRest)
	if s.pid == 1 {
		_ = forward.Send(forward.Everyone, syscall.SIGKILL)
		s.sweepTimer.After(sweepInterval)
		return
	}
	_ = forward.Send(-s.group, syscall.SIGKILL)
	session, _ := unix.Getsid(0)
	for _, p := range snapshot.Processes {
		// A session that a descendant began holds descendants only.
		if forward.SendTo(p, syscall.SIGKILL) == nil && p.Session != session && p.Session != 0 && p.Group > 1 {
			_ = forward.Send(-p.Group, syscall.SIGKILL)
		}
	}
}

// stragglers returns the processes that are left, the most telling first.
func (s *supervisor) stragglers(snapshot forward.Snapshot) []forward.Straggler {
	sweep := s.sweep
	if sweep == nil {
		sweep = forward.NewSweep(forward.Order{Signal: syscall.SIGTERM})
	}
	holders := map[int]bool{}
	for _, hold := range s.openHolds() {
		holders[hold.PID] = true
	}
	var telling, rest []forward.Straggler
	for _, straggler := range sweep.Explain(snapshot) {
		if holders[straggler.PID] {
			straggler.Cause = forward.Holding
		} else if denied(straggler.Process) {
			straggler.Cause = forward.Denied
		}
		if straggler.Cause == forward.Unsignalled {
			rest = append(rest, straggler)
		} else {
			telling = append(telling, straggler)
		}
	}
	return append(telling, rest...)
}
