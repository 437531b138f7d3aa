package health

import (
	"errors"
	"strconv"
	"time"

	"github.com/drainit/drainit/internal/poll"
)

// eagerInterval is how often a ready check repeats until the service is first ready.
const eagerInterval = 100 * time.Millisecond

// Role is what a check decides.
type Role string

// The roles.
const (
	Readiness Role = "ready"
	Liveness  Role = "live"
)

// Timing is how checks repeat.
type Timing struct {
	Interval, Timeout time.Duration
	Failures          int // in a row that flip a check
	HeartbeatAge      time.Duration
}

// Check is the stored state of one check.
type Check struct {
	Name    string // its role and position, such as "ready-1"
	Role    Role
	Kind    Kind
	Target  string // for logs only
	Passing bool
	Err     error // why it last failed

	failing          string // the reason that an endpoint gives
	failuresInARow   int
	passes, failures int64
	allowed          int
	interval         time.Duration
	timer            *poll.Timer
	probe            *Probe // nil for a check that sd_notify feeds
}

// Monitor runs the checks and keeps their results.
type Monitor struct {
	Checks []*Check
	// ReadyOnce ends the ready checks when they first pass, because nothing
	// would read them after that.
	ReadyOnce bool

	host      Host
	timing    Timing
	changed   func(*Check)
	beenReady bool
	stopped   bool
	beaten    bool // WATCHDOG=1 has arrived since the last look
}

// NewMonitor returns a monitor that calls changed when a check flips.
func NewMonitor(host Host, timing Timing, changed func(*Check)) *Monitor {
	return &Monitor{host: host, timing: timing, changed: changed}
}

var (
	errNotNotified = errors.New("it has not sent READY=1")
	errNoWatchdog  = errors.New("it has not sent WATCHDOG=1")
)

// Add adds a check. A ready check fails until it has passed, and a live check
// passes until it has failed. A heartbeat with no path comes from sd_notify.
func (m *Monitor) Add(role Role, target Target) {
	position := 1
	for _, c := range m.Checks {
		if c.Role == role {
			position++
		}
	}
	c := &Check{
		Name: string(role) + "-" + strconv.Itoa(position), Role: role, Kind: target.Kind, Target: target.Name,
		Passing: role == Liveness, allowed: m.timing.Failures, interval: m.timing.Interval,
	}
	c.failing = "check " + c.Name + " (" + string(c.Kind) + ") is not passing"
	m.Checks = append(m.Checks, c)

	if target.Kind == Heartbeat {
		// Age is counted in looks and not read from a clock, so time during
		// which drainit was paused or had no CPU counts as a single look.
		c.allowed = int(max((m.timing.HeartbeatAge+c.interval-1)/c.interval, 4))
		c.interval = m.timing.HeartbeatAge / time.Duration(c.allowed)
	}
	switch {
	case target.Kind == Notify:
		c.allowed, c.Err = 1, errNotNotified
	case target.Kind == Heartbeat && target.Path == "":
		c.timer = m.host.Loop.NewTimer(func() { m.lookForWatchdog(c) })
	default:
		c.probe = NewProbe(m.host, target, m.timing.Timeout, func(err error) { m.record(c, err) })
		c.timer = m.host.Loop.NewTimer(c.probe.Try)
	}
}

// Start begins the ready checks. The live checks follow when those first pass.
func (m *Monitor) Start() {
	m.begin(Readiness)
	m.noteReady()
}

func (m *Monitor) begin(role Role) {
	for _, c := range m.Checks {
		if c.Role == role && c.timer != nil {
			c.timer.After(0)
			if c.Kind == Heartbeat {
				c.timer.After(c.interval)
			}
		}
	}
}

func (m *Monitor) noteReady() {
	if !m.beenReady && m.Failing(Readiness) == nil {
		m.beenReady = true
		m.begin(Liveness)
		if m.ReadyOnce {
			m.end(Readiness)
		}
	}
}

// Stop ends all checks, and keeps their last results.
func (m *Monitor) Stop() {
	m.stopped = true
	m.end(Readiness)
	m.end(Liveness)
}

func (m *Monitor) end(role Role) {
	for _, c := range m.Checks {
		if c.Role == role && c.timer != nil {
			c.timer.Stop()
		}
		if c.Role == role && c.probe != nil {
			c.probe.Cancel()
		}
	}
}

// Failing returns the first check of the role that is not passing, or nil.
func (m *Monitor) Failing(role Role) *Check {
	for _, c := range m.Checks {
		if c.Role == role && !c.Passing {
			return c
		}
	}
	return nil
}

// Reason returns what an endpoint may say about the check's failure.
func (c *Check) Reason() string { return c.failing }

// Notified takes a message from the service's sd_notify socket.
func (m *Monitor) Notified(message Message) {
	m.beaten = m.beaten || message.Watchdog
	for _, c := range m.Checks {
		switch {
		case c.Kind == Notify && message.Stopping:
			m.record(c, errors.New("it has sent STOPPING=1"))
		case c.Kind == Notify && message.Ready:
			m.record(c, nil)
		case c.Kind == Heartbeat && c.probe == nil && message.Trigger:
			m.beaten, c.failuresInARow = false, c.allowed
			m.record(c, errors.New("it has sent WATCHDOG=trigger"))
		}
	}
}

func (m *Monitor) lookForWatchdog(c *Check) {
	var err error
	if !m.beaten {
		err = errNoWatchdog
	}
	m.beaten = false
	m.record(c, err)
}

func (m *Monitor) record(c *Check, err error) {
	if m.stopped {
		return
	}
	was := c.Passing
	if c.Err = err; err == nil {
		c.Passing, c.failuresInARow = true, 0
		c.passes++
	} else {
		c.failuresInARow++
		c.failures++
		c.Passing = was && c.failuresInARow < c.allowed
	}
	if c.timer != nil {
		c.timer.After(c.interval)
		if !m.beenReady && !c.Passing {
			c.timer.After(min(c.interval, eagerInterval))
		}
	}
	if c.Passing != was {
		m.noteReady()
		m.changed(c)
	}
}
