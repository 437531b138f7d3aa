package lifecycle

import (
	"slices"
	"syscall"
	"time"

	"github.com/drainit/drainit/forward"
	"github.com/drainit/drainit/internal/sigset"
	"github.com/drainit/drainit/reaper"
)

// Phase is where the container is in its life. It only ever increases.
type Phase int

// The phases.
const (
	Starting  Phase = iota // the service has not started
	Running                // no stop has begun
	Draining               // the drain delay
	Waiting                // for connections and holds
	Preparing              // the pre-stop hook
	Stopping               // the service has been asked or signalled
	Killing                // SIGKILL has been sent
	Finishing              // the post-stop hook
	Done
)

// PhaseNames are indexed by Phase. They are public: see docs/health.md.
var PhaseNames = [...]string{"starting", "running", "draining", "waiting", "pre-stop", "stopping", "killing", "post-stop", "done"}

func (p Phase) String() string { return PhaseNames[p] }

// Cause is what began a stop.
type Cause string

// The causes.
const (
	Requested    Cause = "signal"
	Unhealthy    Cause = "unhealthy"
	ServiceEnded Cause = "service_exited"
	NeverStarted Cause = "start_failed"
)

// State is all that the lifecycle remembers. It is a value: Step never changes
// the one that it is given.
type State struct {
	config *Config

	Phase   Phase
	Cause   Cause          // "" until a stop begins
	Request syscall.Signal // the signal that requested the stop, or zero
	Began   time.Duration  // when the stop began
	Timeout time.Duration  // from Began to SIGKILL

	Started    bool
	BeenReady  bool
	ChecksPass bool
	Failing    bool // a live check or the heartbeat
	Killed     bool

	order       forward.Order
	holds       bool
	connections bool
	hook        Hook
	rung        int           // the next one of the ladder
	firstStep   time.Duration // when the service was first asked or signalled
	swept       bool
	exited      bool
	byItself    bool          // it exited before it was asked or signalled
	status      reaper.Status // of the service, or of a failed start
	leftover    int           // the code of the first adopted process that failed

	waitEnd  time.Duration // of the delay, the connections, the hook or the patience after SIGKILL
	giveUpAt time.Duration
	reportAt time.Duration
}

// New returns the state before anything has started.
func New(config *Config) State {
	return State{config: config, Timeout: Never, waitEnd: Never, giveUpAt: Never, reportAt: Never}
}

// Ready reports whether the service should get new work.
func (s State) Ready() bool { return s.Phase == Running && s.ChecksPass }

// Live reports whether the container should be left alone.
func (s State) Live() bool {
	flip := Killing
	switch s.config.LiveUntil {
	case UntilStopRequest:
		flip = Draining
	case UntilStopSignal:
		flip = Stopping
	case UntilExit:
	}
	return s.Phase < flip && !s.Failing
}

// Passes returns signals for which Step would change nothing and ask only to
// forward them as they are, unless one is the service's graceful signal.
func (s State) Passes() sigset.Set {
	if s.Phase != Running {
		return 0
	}
	passes := forward.Forwardable &^ s.config.StopOn
	for sig := range s.config.Rewrites {
		passes &^= sigset.Of(sig)
	}
	return passes
}

// KillAt returns when SIGKILL is due.
func (s State) KillAt() time.Duration { return later(s.Began, s.Timeout) }

// Next returns when Step must be given a Deadline event.
func (s State) Next() time.Duration {
	if s.Phase >= Killing {
		return s.waitEnd
	}
	return min(s.KillAt(), s.waitEnd, s.giveUpAt, s.reportAt, s.rungAt())
}

// WaitsForConnections reports whether requests in flight hold the stop signal.
func (s State) WaitsForConnections() bool { return s.connections }

func (s State) rungAt() time.Duration {
	if s.Phase != Stopping || s.rung >= len(s.config.Ladder) {
		return Never
	}
	return later(s.firstStep, s.config.Ladder[s.rung].After)
}

// waitLimit is the latest end of a wait that must leave time for the signal.
func (s State) waitLimit() time.Duration {
	if s.Timeout == Never {
		return Never
	}
	return later(s.Began, s.Timeout/4*3)
}

// ExitCode returns the code to exit with. It is final from Finishing on.
func (s State) ExitCode() int {
	if s.Cause == NeverStarted {
		return s.status.Code()
	}
	code := s.status.Code()
	switch {
	case s.byItself:
	case s.Killed:
		code = 128 + int(syscall.SIGKILL)
	case !s.Started:
		code = 128 + int(s.Request)
	case s.leftover != 0 && (s.isStopCode(code) || code == 0 && s.config.FollowDaemon):
		code = s.leftover
	}
	if slices.Contains(s.config.SuccessCodes, code) {
		code = 0
	}
	switch {
	case code == 0 && s.Cause == Unhealthy:
		return 1
	case code == 0 && s.Cause == Requested && s.config.FailIfInterrupted:
		return 128 + int(s.Request)
	}
	return code
}

// isStopCode reports whether code is what a process ends with, or a shell
// reports, when a signal of this stop kills it.
func (s State) isStopCode(code int) bool {
	sig := syscall.Signal(code - 128)
	return sig == s.order.Signal || sig == syscall.SIGTERM ||
		slices.ContainsFunc(s.config.Ladder, func(r Rung) bool { return r.Signal == sig })
}
