package supervisor

import (
	"errors"
	"fmt"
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
	err   error // of the last try
}

func (s *supervisor) resolve(flag string, spec health.TargetSpec) (health.Target, error) {
	target, err := spec.Resolve(s.env)
	if err != nil {
		err = fmt.Errorf("cannot use %s %s: %w", flag, spec.Name(), err)
	}
	return target, err
}

func (s *supervisor) waitForDependencies() {
	if len(s.config.WaitFor) == 0 {
		s.runPreStart(s.config.PreStart)
		return
	}
	s.doing = "starting: waiting for dependencies"
	began := s.now()
	for _, spec := range s.config.WaitFor {
		target, err := s.resolve("--wait-for", spec)
		if err != nil {
			s.then(err, nil)
			return
		}
		d := &dependency{name: target.Name, err: errors.New("no answer yet")}
		d.probe = health.NewProbe(s.probeHost(), target, max(s.config.Timing.Timeout, minTryTimeout), func(err error) {
			s.dependencyTried(d, err, s.now()-began)
		})
		d.retry = s.loop.NewTimer(d.probe.Try)
		d.retry.At(0)
		s.dependencies = append(s.dependencies, d)
	}

	var report *poll.Timer
	report = s.loop.NewTimer(func() {
		if waited := s.now() - began; len(s.dependencies) > 0 {
			s.log.Info(logging.WaitingFor, "waiting for "+s.describeDependencies(), logging.Millis("elapsed_ms", waited))
			report.After(min(waited, maxWaitReport))
		}
	})
	report.After(firstWaitReport)
	s.loop.NewTimer(func() {
		if len(s.dependencies) > 0 {
			s.then(hint.New("gave up after "+s.config.WaitTimeout.String()+" waiting for "+s.describeDependencies(),
				"check the address and that the dependency is starting, or raise --wait-timeout"), nil)
		}
	}).After(s.config.WaitTimeout)
}

func (s *supervisor) dependencyTried(d *dependency, err error, waited time.Duration) {
	if d.err = err; err != nil {
		d.retry.After(retryInterval)
		return
	}
	if waited >= firstWaitReport || s.log.Verbose() {
		s.log.Info(logging.DependencyReady, d.name+" is up", logging.Millis("elapsed_ms", waited))
	}
	s.dependencies = slices.DeleteFunc(s.dependencies, func(other *dependency) bool { return other == d })
	if len(s.dependencies) == 0 {
		s.then(nil, func() { s.runPreStart(s.config.PreStart) })
	}
}

func (s *supervisor) describeDependencies() string {
	var each []string
	for _, d := range s.dependencies {
		each = append(each, d.name+" ("+d.err.Error()+")")
	}
	return strings.Join(each, ", ")
}

func (s *supervisor) cancelDependencies() {
	for _, d := range s.dependencies {
		d.retry.Stop()
		d.probe.Cancel()
	}
	s.dependencies = nil
}
