// Package drill rehearses a stop: it runs a command under a second drainit,
// stops it as a platform would, and judges what happened.
package drill

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/drainit/drainit/forward"
	"github.com/drainit/drainit/internal/boot"
	"github.com/drainit/drainit/internal/clock"
	"github.com/drainit/drainit/internal/environ"
	"github.com/drainit/drainit/internal/poll"
	"github.com/drainit/drainit/internal/program"
)

// LogVar tells the drainit under test which descriptor takes its log.
const LogVar = "DRAINIT_DRILL_LOG_FD"

// Options describe a drill.
type Options struct {
	Env     environ.Env
	Args    []string // of the drainit under test
	Request syscall.Signal
	Holds   bool
	Timeout time.Duration // after which it sends SIGKILL
	Grace   time.Duration // after which the platform would

	After        time.Duration // zero if the output chooses the moment
	AfterLine    string
	StartTimeout time.Duration
	IdleAfter    time.Duration // how long a first job is waited for
	Span         time.Duration // that the stops are spread over; zero to measure it
	Runs, Seed   int

	Steps          []Step
	PollTime       time.Duration
	Expect, Forbid []string
	Verify         program.Line
	Kill, JSON     bool
}

type drill struct {
	options  Options
	loop     *poll.Loop
	children children
	timer    *poll.Timer // wakes the loop for await
	verifier []string    // the words of --verify
	self     string
	span     time.Duration // that the stops are spread over, once it is known
	sawJob   bool          // in any run so far
	stopped  bool          // by a signal to the drill
}

// Run performs the drill and prints its result. An error means that the command
// could not be drilled at all.
func Run(options Options, signals *forward.Receiver) (passed bool, err error) {
	d := &drill{options: options, span: cmp.Or(options.Span, options.After)}
	if options.Verify != nil {
		if d.verifier, err = options.Verify.Words(options.Env); err != nil {
			return false, fmt.Errorf("--verify: %w", err)
		}
	}
	d.self, err = os.Executable()
	if err != nil {
		d.self = os.Args[0]
	}
	d.loop, err = poll.New()
	if err != nil {
		return false, err
	}
	d.timer, d.children = d.loop.NewTimer(func() {}), newChildren(d.loop)
	err = d.loop.Watch(signals.Descriptor(), poll.Readable, func() {
		signals.Drain(func(sig syscall.Signal) {
			d.stopped = d.stopped || forward.Interrupts.Has(sig) && !boot.Inherited.Ignored.Has(sig)
		})
		d.children.Collect()
	})
	if err != nil {
		return false, err
	}

	r := report{Seed: options.Seed, Grace: options.Grace.Milliseconds(), Timeout: min(options.Timeout, options.Grace).Milliseconds(), Passed: true, Findings: []finding{}}
	d.progress("%d runs, seed %d\n", options.Runs, options.Seed)
	for i, m := range moments(&options) {
		run, err := d.runTo(m)
		if err != nil {
			return false, err
		}
		result := run.result(i + 1)
		r.add(result)
		d.printRun(result)
	}
	r.Span, r.coverage = d.span.Milliseconds(), cover(&options, d.span, r.Runs)
	d.printReport(&r)
	return r.Passed, nil
}

// runTo starts the command, and stops it at the moment.
func (d *drill) runTo(m moment) (*run, error) {
	r := &run{drill: d, evidence: newEvidence(&d.options)}
	r.stepsMatch = d.sawJob
	err := r.perform(m)
	d.sawJob = d.sawJob || r.jobs.begun > 0
	switch {
	case d.stopped:
		return nil, errors.New("the drill was interrupted")
	case err == nil && r.onlyTimed && r.passed():
		return d.runTo(moment{share: m.share})
	}
	return r, err
}

// await is turn, cut short by a signal to the drill.
func (d *drill) await(limit time.Duration, done func() bool) bool {
	d.turn(limit, func() bool { return d.stopped || done() })
	return done()
}

// turn runs the loop until done holds, and reports whether it did in time.
func (d *drill) turn(limit time.Duration, done func() bool) bool {
	now := d.loop.Now()
	end := now + min(limit, clock.Never-now)
	for !done() && d.loop.Now() < end {
		d.timer.At(end)
		d.loop.Turn()
	}
	return done()
}
