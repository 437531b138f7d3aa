// Package drill rehearses a stop: it runs a command under a second drainit,
// stops it as a platform would, and judges what happened.
package drill

import (
	"errors"
	"math/rand/v2"
	"os"
	"syscall"
	"time"

	"github.com/drainit/drainit/forward"
	"github.com/drainit/drainit/internal/boot"
	"github.com/drainit/drainit/internal/environ"
	"github.com/drainit/drainit/internal/poll"
)

// LogVar tells the drainit under test which descriptor takes its log.
const LogVar = "DRAINIT_DRILL_LOG_FD"

// Options describe a drill.
type Options struct {
	Env     environ.Env
	Args    []string // of the drainit under test
	Request syscall.Signal
	Holds   bool

	After          time.Duration
	AfterLine      string
	StartTimeout   time.Duration
	Window         time.Duration
	Expect, Forbid []string
	Verify         []string
	Runs, Seed     int
	Kill, JSON     bool
}

type drill struct {
	Options
	loop     *poll.Loop
	children children
	timer    *poll.Timer // wakes the loop for await
	self     string
	unit     time.Duration // of work, as the first run measured it
	stopped  bool          // by a signal to the drill
}

// Run performs the drill and prints its result. An error means that the command
// could not be drilled at all.
func Run(options Options, signals *forward.Receiver) (passed bool, err error) {
	d := &drill{Options: options}
	if d.self, err = os.Executable(); err != nil {
		d.self = os.Args[0]
	}
	if d.loop, err = poll.New(); err != nil {
		return false, err
	}
	d.timer, d.children = d.loop.NewTimer(func() {}), newChildren(d.loop)
	err = d.loop.Watch(signals.Descriptor(), poll.Readable, func() {
		signals.Drain(func(sig syscall.Signal) {
			d.stopped = d.stopped || forward.Interrupts.Has(sig) && !boot.Inherited.Ignored.Has(sig)
		})
		d.children.Collect()
	})

	result := report{Seed: d.Seed, Window: d.Window.Milliseconds(), Passed: true, Findings: []finding{}}
	d.progress("%d runs, seed %d\n", d.Runs, d.Seed)
	for i, fraction := range moments(d.Seed, d.Runs) {
		r := &run{drill: d, outcome: outcome{Number: i + 1, Findings: []finding{}}}
		if err == nil {
			err = r.perform(fraction)
		}
		if d.stopped {
			err = errors.New("the drill was interrupted")
		}
		if err != nil {
			return false, err
		}
		result.add(&r.outcome)
		d.progress("run %d/%d: %s, stopped at +%.3fs, exited %.3fs later with code %d\n",
			r.Number, d.Runs, verdict(r.Passed), seconds(r.StopAfter), seconds(r.Used), r.ExitCode)
	}
	d.printReport(&result)
	return result.Passed, nil
}

// moments returns a fraction for each run. The first is zero; the others fall
// one into each equal part of the range, so that few runs leave no large gap.
func moments(seed, runs int) []float64 {
	random := rand.New(rand.NewPCG(uint64(seed), 0))
	fractions := []float64{0}
	for _, part := range random.Perm(runs - 1) {
		fractions = append(fractions, (float64(part)+random.Float64())/float64(runs-1))
	}
	return fractions
}

// await is turn, cut short by a signal to the drill.
func (d *drill) await(limit time.Duration, done func() bool) bool {
	d.turn(limit, func() bool { return d.stopped || done() })
	return done()
}

// turn runs the loop until done holds, and reports whether it did in time.
func (d *drill) turn(limit time.Duration, done func() bool) bool {
	now := d.loop.Now()
	end := now + min(limit, poll.Never-now)
	for !done() && d.loop.Now() < end {
		d.timer.At(end)
		d.loop.Turn()
	}
	return done()
}
