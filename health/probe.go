package health

import (
	"errors"
	"time"

	"golang.org/x/sys/unix"

	"github.com/drainit/drainit/internal/poll"
	"github.com/drainit/drainit/internal/program"
	"github.com/drainit/drainit/reaper"
)

// Host is what probes run on.
type Host struct {
	Loop *poll.Loop
	// Dir is the directory that relative paths start from.
	Dir string
	// Start starts a command whose output goes to a descriptor, and Kill ends
	// it with all that it started.
	Start func(args []string, output int, exited func(reaper.Status)) (pid int, err error)
	Kill  func(pid int)
}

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
	p := &Probe{timeout: timeout, done: done, timedOut: errors.New("timed out after " + timeout.String())}
	p.timer = host.Loop.NewTimer(func() {
		p.attempt.abort()
		p.finish(p.timedOut)
	})
	switch target.Kind {
	case Exec:
		p.attempt = &execAttempt{host: host, args: target.Args, finish: p.finish}
	case File, Heartbeat:
		p.attempt = &fileAttempt{loop: host.Loop, path: program.Within(host.Dir, target.Path), changes: target.Kind == Heartbeat, finish: p.finish}
	case TCP, HTTP, Unix, Listener, Notify:
		p.attempt = newDialAttempt(host, target, p.finish)
	}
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

var errUnchanged = errors.New("the file has not been touched")

// fileAttempt passes if a file exists or, for a heartbeat, has been modified
// since the last try. A stat can hang with its file system, so it is offloaded.
type fileAttempt struct {
	loop     *poll.Loop
	path     string
	changes  bool
	finish   func(error)
	busy     bool
	modified unix.Timespec
}

func (a *fileAttempt) start() {
	if a.busy {
		a.finish(errStillRunning)
		return
	}
	a.busy = true
	var info unix.Stat_t
	var err error
	a.loop.Offload(func() { err = unix.Stat(a.path, &info) }, func() {
		if err == nil && a.changes && info.Mtim == a.modified {
			err = errUnchanged
		}
		a.busy, a.modified = false, info.Mtim
		a.finish(err)
	})
}

func (a *fileAttempt) abort() {}
