package health

import (
	"errors"
	"fmt"
	"time"

	"github.com/drainit/drainit/forward"
	"github.com/drainit/drainit/internal/environ"
	"github.com/drainit/drainit/internal/poll"
	"github.com/drainit/drainit/reaper"
)

// Host is what probes run on.
type Host struct {
	Loop *poll.Loop
	// Dir is the directory that relative paths start from.
	Dir string
	// The rest is for exec: targets.
	Env      environ.Env
	Children *reaper.Reaper
	View     *forward.View
}

// ErrTimeout is in the result of a try that ran out of time.
var ErrTimeout = errors.New("timed out")

// errStillRunning keeps tries from piling up behind one that cannot be interrupted.
var errStillRunning = errors.New("the previous try has not ended")

// attempt is one kind of check. It reports through the function that it was made with.
type attempt interface {
	start()
	abort()
}

// Probe tries one target, one try at a time, without blocking the loop.
type Probe struct {
	attempt  attempt
	timeout  time.Duration
	timer    *poll.Timer
	timedOut error
	trying   bool
	done     func(error)
}

// NewProbe returns a probe that calls done once for each try that is not cancelled.
func NewProbe(host Host, target Target, timeout time.Duration, done func(error)) *Probe {
	p := &Probe{timeout: timeout, done: done, timedOut: fmt.Errorf("%w after %s", ErrTimeout, timeout)}
	p.timer = host.Loop.NewTimer(func() {
		p.attempt.abort()
		p.finish(p.timedOut)
	})
	p.attempt = kinds[target.Kind].attempt(host, target, p.finish)
	return p
}

// Try begins a try.
func (p *Probe) Try() {
	p.Cancel()
	p.trying = true
	p.timer.After(p.timeout)
	p.attempt.start()
}

// Cancel ends the try in hand, without a result.
func (p *Probe) Cancel() {
	p.trying = false
	p.timer.Stop()
	p.attempt.abort()
}

// finish leaves the timer set after a pass, to end the rest of an HTTP reply.
func (p *Probe) finish(err error) {
	if p.trying {
		p.trying = false
		p.done(err)
	}
}
