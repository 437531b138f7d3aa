package supervisor

import (
	"fmt"
	"strconv"

	"github.com/drainit/drainit/health"
	"github.com/drainit/drainit/internal/boot"
	"github.com/drainit/drainit/internal/environ"
	"github.com/drainit/drainit/internal/logging"
	"github.com/drainit/drainit/internal/sockets"
	"github.com/drainit/drainit/supervisor/lifecycle"
)

// prepareChecks makes the monitor, and returns env with what sd_notify needs.
func (s *supervisor) prepareChecks(env environ.Env) (environ.Env, error) {
	c := s.config
	if c.DrainPort != "" {
		text, err := s.env.Expand(c.DrainPort)
		var address health.Address
		if err == nil {
			address, err = health.ParseAddress(text)
		}
		if err != nil {
			return nil, fmt.Errorf("cannot use --drain-connections %s: %w", c.DrainPort, err)
		}
		s.drainPort = address.Port
	}
	if !c.ReadsHealth() {
		return env, nil
	}
	s.monitor = health.NewMonitor(s.probeHost(), c.Timing, s.checkChanged)
	s.monitor.ReadyOnce = c.HealthAddr.Port == 0
	if err := s.addChecks(health.Readiness, c.ReadyChecks); err != nil {
		return nil, err
	}
	if c.ReadyNotify {
		s.monitor.Add(health.Readiness, health.Target{Kind: health.Notify, Name: "sd_notify"})
	} else if port := s.servicePort(); port != 0 && len(c.ReadyChecks) == 0 && !c.ReadyAtStart {
		s.monitor.Add(health.Readiness, health.Target{Kind: health.Listener, Name: "port " + port.String(), Host: "localhost", Port: port})
	}
	if err := s.addChecks(health.Liveness, c.LiveChecks); err != nil {
		return nil, err
	}
	if c.HeartbeatNotify || c.HeartbeatFile != "" {
		path, err := s.env.Expand(c.HeartbeatFile)
		if err != nil {
			return nil, fmt.Errorf("cannot use --heartbeat %s: %w", c.HeartbeatFile, err)
		}
		s.monitor.Add(health.Liveness, health.Target{Kind: health.Heartbeat, Name: "heartbeat", Path: path})
	}
	if c.ReadyNotify || c.HeartbeatNotify {
		return s.acceptNotify(env)
	}
	return env, nil
}

func (s *supervisor) addChecks(role health.Role, specs []health.TargetSpec) error {
	for _, spec := range specs {
		target, err := s.resolve("--"+string(role)+"-check", spec)
		if err != nil {
			return err
		}
		s.monitor.Add(role, target)
	}
	return nil
}

// servicePort returns the port that the service is expected to open, or zero.
func (s *supervisor) servicePort() sockets.Port {
	port := s.drainPort
	if port == 0 {
		port, _ = health.ParsePort(s.env.Get("PORT"))
	}
	if port == s.config.HealthAddr.Port {
		return 0
	}
	return port
}

func (s *supervisor) acceptNotify(env environ.Env) (environ.Env, error) {
	socket, err := health.ListenNotify(s.loop, s.owns, s.monitor.Notified)
	if err != nil {
		return nil, err
	}
	s.cleanups = append(s.cleanups, socket.Remove)
	env = env.With(health.NotifySocketVar, socket.Address).Without("WATCHDOG_PID").Without("WATCHDOG_USEC")
	if s.config.HeartbeatNotify {
		env = env.With("WATCHDOG_USEC", strconv.FormatInt(s.config.Timing.HeartbeatAge.Microseconds(), 10))
	}
	return env, nil
}

func (s *supervisor) startChecks() {
	if s.monitor != nil {
		s.monitor.Start()
	}
	s.step(lifecycle.Event{Kind: lifecycle.Readiness, OK: s.failing(health.Readiness) == nil})
	if s.failing(health.Readiness) != nil {
		s.explainUnready()
	}
}

// explainUnready logs why the service is not ready yet, at doubling intervals.
// No state changes in that time, and Kubernetes does not show a probe's body.
func (s *supervisor) explainUnready() {
	if s.unreadyTimer == nil {
		s.unreadyTimer = s.loop.NewTimer(s.explainUnready)
	} else if check := s.failing(health.Readiness); check != nil && s.state.Phase == lifecycle.Running && !s.state.BeenReady {
		s.log.Info(logging.WaitingFor, "not ready yet: "+describeCheck(check))
	} else {
		return
	}
	s.unreadyTimer.After(max(s.now()-s.startedAt, 2*firstWaitReport))
}

func (s *supervisor) checkChanged(check *health.Check) {
	before := s.health
	kind := lifecycle.Readiness
	if check.Role == health.Liveness {
		kind = lifecycle.Liveness
	}
	s.step(lifecycle.Event{Kind: kind, OK: s.failing(check.Role) == nil})
	if s.health == before { // another check decides the endpoint, so nothing has been logged
		s.log.Info(logging.CheckChanged, describeCheck(check), logging.String("check", check.Name))
	}
}

func (s *supervisor) failing(role health.Role) *health.Check {
	if s.monitor == nil {
		return nil
	}
	return s.monitor.Failing(role)
}

func describeCheck(check *health.Check) string {
	name := "check " + check.Name + " (" + check.Target + ")"
	switch {
	case check.Passing:
		return name + " passes"
	case check.Err == nil:
		return name + " has not passed"
	}
	return name + " fails: " + check.Err.Error()
}

// notifyManager reports to the service manager above drainit, if there is one.
func (s *supervisor) notifyManager(line string) {
	if address := s.config.Env.Get(health.NotifySocketVar); address != "" {
		if err := health.SendNotify(address, line); err != nil {
			s.log.Debug(logging.Fallback, "cannot send "+line+" to "+health.NotifySocketVar+": "+err.Error())
		}
	}
}

// report returns what the endpoints show.
func (s *supervisor) report(detail bool) health.Report {
	var r health.Report
	if detail {
		r.Holds = s.openHolds()
	}
	r.Phase, r.Phases = s.state.Phase.String(), lifecycle.PhaseNames[:lifecycle.Done]
	r.Ready, r.Live, r.BeenReady = s.state.Ready(), s.state.Live(), s.state.BeenReady
	r.Uptime, r.KillAt, r.Forwarded, r.Reaped = s.now(), s.state.KillAt(), s.forwarded+boot.Relayed(), s.reaped
	r.NotReady, r.NotLive = shuttingDown, shuttingDown
	if check := s.failing(health.Readiness); s.state.Phase == lifecycle.Starting {
		r.NotReady = s.doing
	} else if s.state.Phase == lifecycle.Running && check != nil {
		r.NotReady = check.Reason()
	}
	if check := s.failing(health.Liveness); check != nil {
		r.NotLive = check.Reason()
	}
	if s.monitor != nil {
		r.Checks = s.monitor.Checks
	}
	return r
}
