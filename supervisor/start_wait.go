package supervisor

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/drainit/drainit/health"
	"github.com/drainit/drainit/internal/hint"
	"github.com/drainit/drainit/internal/logging"
	"github.com/drainit/drainit/internal/poll"
)

const (
	retryInterval = 100 * time.Millisecond
	// A command costs far more than a connection, so its pause doubles between these.
	firstExecPause = 250 * time.Millisecond
	maxExecPause   = time.Second
	// minTryTimeout leaves room for DNS, and for a client that starts slowly.
	minTryTimeout = 5 * time.Second
	// A wait is logged after firstWaitReport, and then at doubling intervals.
	firstWaitReport = time.Second
	maxWaitReport   = 30 * time.Second
)

type dependency struct {
	name  string
	probe *health.Probe
	retry *poll.Timer
	// pause comes before the next try, and doubles up to maxPause.
	pause, maxPause time.Duration
	err             error // of the last try
	isCommand       bool
}

// dependencyWait tries all the --wait-for targets at once.
type dependencyWait struct {
	*dependencies
	pending       []*dependency
	began         time.Duration
	report, limit *poll.Timer
	done          func(error)
}

// checkWaitCommands holds exec: targets to the same rule on links as hooks, since root runs both.
func (s *startup) checkWaitCommands(done func(error)) {
	if s.config.User == "" || len(s.config.WaitFor) == 0 {
		done(nil)
		return
	}
	s.offload(func() error {
		for _, spec := range s.config.WaitFor {
			target, _ := spec.Resolve(s.env) // the wait reports a failure
			if err := checkProgram(target.Args, s.env, s.checkBeforeDrop); err != nil {
				return err
			}
		}
		return nil
	}, done)
}

func (s *startup) waitForDependencies(done func(error)) {
	if len(s.config.WaitFor) == 0 {
		done(nil)
		return
	}
	s.doing = "starting: waiting for dependencies"
	w := &dependencyWait{dependencies: s.dependencies, began: s.loop.Now(), done: done}
	w.report, w.limit = s.loop.NewTimer(w.logWaiting), s.loop.NewTimer(w.giveUp)
	w.report.After(firstWaitReport)
	w.limit.After(s.config.WaitTimeout)
	s.abort = w.cancel
	for _, spec := range s.config.WaitFor {
		target, err := s.resolve("--wait-for", spec)
		if err != nil {
			w.end(err)
			return
		}
		d := &dependency{name: target.Name, err: errors.New("no answer yet"), pause: retryInterval, maxPause: retryInterval}
		d.isCommand = target.Kind == health.Exec
		if d.isCommand {
			d.pause, d.maxPause = firstExecPause, maxExecPause
		}
		d.probe = health.NewProbe(s.probeHost(), target, w.tryTimeout(), func(err error) { w.tried(d, err) })
		d.retry = s.loop.NewTimer(d.probe.Try)
		d.retry.At(0)
		w.pending = append(w.pending, d)
	}
}

func (w *dependencyWait) tried(d *dependency, err error) {
	d.err = err
	if err != nil {
		d.retry.After(d.pause)
		d.pause = min(2*d.pause, d.maxPause)
		return
	}
	if waited := w.loop.Now() - w.began; waited >= firstWaitReport || w.log.Verbose() {
		w.log.Info(logging.DependencyReady, d.name+" is up", logging.Millis("elapsed_ms", waited))
	}
	w.pending = slices.DeleteFunc(w.pending, func(other *dependency) bool { return other == d })
	if len(w.pending) == 0 {
		w.end(nil)
	}
}

func (w *dependencyWait) logWaiting() {
	waited := w.loop.Now() - w.began
	w.log.Info(logging.WaitingFor, "waiting for "+w.describe(), logging.Millis("elapsed_ms", waited), logging.Hint(w.slowCommand()))
	w.report.After(min(waited, maxWaitReport))
}

func (w *dependencyWait) giveUp() {
	w.end(hint.New("gave up after "+w.config.WaitTimeout.String()+" waiting for "+w.describe(),
		cmp.Or(w.slowCommand(), "check the address and that the dependency is starting, or raise --wait-timeout")))
}

func (w *dependencyWait) tryTimeout() time.Duration {
	return max(w.config.Timing.Timeout, minTryTimeout)
}

// slowCommand returns a hint if a command is cut short, which no longer wait would cure.
func (w *dependencyWait) slowCommand() string {
	if !slices.ContainsFunc(w.pending, func(d *dependency) bool { return d.isCommand && errors.Is(d.err, health.ErrTimeout) }) {
		return ""
	}
	return "one try may take " + w.tryTimeout().String() + ": if the command needs longer, raise --check-timeout above that"
}

func (w *dependencyWait) describe() string {
	var each []string
	for _, d := range w.pending {
		each = append(each, d.name+" ("+d.err.Error()+")")
	}
	return strings.Join(each, ", ")
}

func (w *dependencyWait) end(err error) {
	w.cancel()
	w.done(err)
}

func (w *dependencyWait) cancel() {
	w.report.Stop()
	w.limit.Stop()
	for _, d := range w.pending {
		d.retry.Stop()
		d.probe.Cancel()
	}
}
