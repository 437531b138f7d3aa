package supervisor

import (
	"go.uber.org/zap/zapcore"

	"github.com/drainit/drainit/health"
	"github.com/drainit/drainit/internal/logging"
	"github.com/drainit/drainit/supervisor/lifecycle"
)

// logHealth logs each change of readiness and liveness, once.
func (s *supervisor) logHealth() {
	ready := s.state.Ready()
	if ready != s.health.ready {
		s.health.ready = ready
		s.logEndpoint(logging.ReadinessChanged, health.Readiness, ready, s.state.Phase == lifecycle.Running)
	}
	s.logLiveness()
	if ready && !s.health.announced {
		s.health.announced = true
		s.notifyManager("READY=1")
	}
}

func (s *supervisor) logLiveness() {
	if dead := !s.state.Live(); dead != s.health.dead {
		s.health.dead = dead
		s.logEndpoint(logging.LivenessChanged, health.Liveness, !dead, s.state.Failing)
	}
}

func (s *supervisor) logEndpoint(event logging.Event, role health.Role, up, byCheck bool) {
	level, state, reason := zapcore.InfoLevel, "not "+string(role), shuttingDown
	switch check := s.failing(role); {
	case up && s.monitor != nil && len(s.monitor.Checks) > 0:
		state, reason = string(role), "its checks pass"
	case up:
		state, reason = string(role), "the service has started"
	case byCheck && check != nil:
		level, reason = zapcore.WarnLevel, describeCheck(check)
	}
	if s.monitor == nil {
		level = zapcore.DebugLevel
	}
	s.log.Log(level, event, state+": "+reason, logging.Bool(string(role), up), logging.String("reason", reason))
}
