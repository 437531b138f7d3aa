package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/drainit/drainit/drill"
	"github.com/drainit/drainit/forward"
	"github.com/drainit/drainit/health"
	"github.com/drainit/drainit/internal/environ"
	"github.com/drainit/drainit/internal/hint"
	"github.com/drainit/drainit/internal/logging"
	"github.com/drainit/drainit/internal/platform"
	"github.com/drainit/drainit/internal/sigset"
	"github.com/drainit/drainit/supervisor"
	"github.com/drainit/drainit/supervisor/lifecycle"
)

// settings is the supervisor's configuration while the options fill it in.
type settings struct {
	supervisor.Config
	platform platform.Platform
	log      logging.Options
	timeout  time.Duration // zero for auto
}

func newSettings(env environ.Env) *settings {
	return &settings{
		Config: supervisor.Config{
			Env: env, Umask: -1, WaitTimeout: time.Minute,
			Lifecycle: lifecycle.Config{HookTimeout: 10 * time.Second, LiveUntil: lifecycle.UntilExit, Rewrites: forward.Rewrites{}},
			Timing:    health.Timing{Interval: 2 * time.Second, Timeout: time.Second, Failures: 3, HeartbeatAge: 30 * time.Second},
		},
		log: logging.Options{Format: logging.Auto},
	}
}

// finish works out what follows from the options together, and refuses a
// combination that cannot do what it says.
func (s *settings) finish(command []string) error {
	if s.Command = command; len(command) == 0 {
		return hint.New("no command to run",
			"write drainit [flags] -- COMMAND; in a Dockerfile, ENTRYPOINT clears the base image's CMD, so set CMD again after it")
	}
	s.platform = platform.Detect(s.Env, os.Getpid())
	s.log.Labels = s.platform.Labels

	l := &s.Lifecycle
	if l.Timeout, l.OwnTimeout = s.timeout, s.timeout; s.timeout == 0 {
		l.Timeout, l.OwnTimeout = s.platform.Timeout(), platform.DefaultTimeout
	}
	if l.StopOn == 0 {
		l.StopOn = sigset.Of(syscall.SIGTERM, syscall.SIGINT)
	}
	l.DrainConnections, l.PreStop, l.PostStop = s.DrainPort != "", s.PreStop != nil, s.PostStop != nil
	l.Ask = s.StopCommand != nil || s.StopStdin != ""

	for _, check := range []func() error{s.checkStop, s.checkLadder, s.checkHealth} {
		if err := check(); err != nil {
			return err
		}
	}
	return nil
}

func (s *settings) checkStop() error {
	l := &s.Lifecycle
	switch {
	// An image made for another platform must still start on Cloud Run.
	case l.DrainDelay >= l.Timeout && (s.timeout != 0 || !s.platform.CloudRun):
		return hint.New(fmt.Sprintf("--drain-delay %s is not below the timeout of %s", l.DrainDelay, l.Timeout),
			"the timeout includes the delay: raise --timeout, or lower --drain-delay")
	case l.DrainConnections && l.Timeout == lifecycle.Never:
		return hint.New("--drain-connections "+s.DrainPort+" needs a finite timeout, and here there is none",
			"add --timeout, a little below the platform's grace period, as in --timeout 25s")
	case s.StopCommand != nil && s.StopStdin != "":
		return hint.New("--stop-command and --stop-stdin both replace the first signal", "keep one of them")
	case len(s.StopStdin) > 4000:
		return hint.New("the text of --stop-stdin is over the limit of 4000 bytes", "shorten it, or use --stop-command")
	}
	return nil
}

func (s *settings) checkLadder() error {
	l := &s.Lifecycle
	for i, rung := range l.Ladder {
		step := fmt.Sprintf("--stop-signal %s@%s", forward.Name(rung.Signal), rung.After)
		switch {
		case i == 0 && rung.After > 0 && !l.Ask:
			return hint.New(step+" is timed from a first step, and there is none", "put one before it: --stop-signal TERM "+step)
		case i > 0 && rung.After <= l.Ladder[i-1].After:
			return hint.New(step+" does not come after the step before it",
				"give each later step its time since the first, as in --stop-signal TERM --stop-signal INT@5s")
		case rung.After > 0 && rung.After >= l.Timeout-l.DrainDelay && (s.timeout != 0 || !s.platform.CloudRun):
			return hint.New(step+" would come after the timeout of "+l.Timeout.String(), "raise --timeout, or make the step earlier")
		}
	}
	return nil
}

func (s *settings) checkHealth() error {
	ready := len(s.ReadyChecks) > 0 || s.ReadyNotify
	live := len(s.LiveChecks) > 0 || s.HeartbeatFile != "" || s.HeartbeatNotify
	switch {
	case ready && s.ReadyAtStart:
		return hint.New("--ready-check none contradicts the other --ready-check", "keep one of them")
	case s.Lifecycle.StopIfUnhealthy && !live:
		return hint.New("--stop-if-unhealthy has nothing to act on", "add --live-check or --heartbeat")
	case live && s.HealthAddr.Port == 0 && !s.Lifecycle.StopIfUnhealthy:
		return hint.New("nothing would read the result of --live-check or --heartbeat", "add --health-addr :8081, or --stop-if-unhealthy")
	case ready && !s.ReadsHealth():
		return hint.New("nothing would read the result of --ready-check", "add --health-addr :8081")
	}
	return nil
}

// warn logs what is probably a mistake, but must not keep the service from starting.
func (s *settings) warn(log *logging.Logger) {
	for _, entry := range s.Env {
		if name, value, _ := strings.Cut(entry, "="); strings.HasPrefix(name, variablePrefix) && value != "" {
			warnIfUnknown(log, name)
		}
	}
	if !s.platform.CloudRun {
		return
	}
	l, window := &s.Lifecycle, platform.CloudRunWindow
	warn := func(problem, fix string) {
		log.Warn(logging.ConfigWarning, problem+" Cloud Run's fixed window of "+window.String(), logging.Hint(fix))
	}
	if l.Timeout >= window {
		warn("--timeout does not end inside", "leave it out to get 9.5s, so that drainit can log who was killed")
	}
	if l.DrainDelay >= min(l.Timeout, window) {
		warn("--drain-delay "+l.DrainDelay.String()+" does not fit", "leave it out: Cloud Run drains requests before it sends SIGTERM")
	}
	if l.PostStop && l.HookTimeout > window-min(l.Timeout, window) {
		warn("--post-stop may not fit after --timeout in", "make --timeout and --hook-timeout add up to no more, as in 7s and 2s")
	}
}

var knownVariables []string

func warnIfUnknown(log *logging.Logger, name string) {
	if knownVariables == nil {
		for _, g := range append(newSettings(nil).groups(), drillGroup(&drill.Options{})) {
			for _, o := range g.options {
				knownVariables = append(knownVariables, o.variable())
			}
		}
	}
	switch name {
	case environ.CommandVar, environ.ExportVar, environ.ServicePIDVar, environ.ExitCodeVar, environ.HoldSocketVar,
		"DRAINIT_VERSION": // which a Dockerfile sets to choose a release
		return
	}
	if !slices.Contains(knownVariables, name) {
		best, _ := nearest(strings.ToUpper(name), knownVariables)
		log.Warn(logging.UnknownVariable, "ignoring the unknown variable "+name+"; the nearest name is "+best, logging.String("variable", name))
	}
}
