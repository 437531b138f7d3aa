package supervisor

import (
	"github.com/drainit/drainit/health"
	"github.com/drainit/drainit/internal/lifecycle"
)

const shuttingDown = "shutting down"

// report returns what the endpoints show.
func (s *supervisor) report(detail bool) health.Report {
	var r health.Report
	if detail {
		usage := s.memory.usage()
		r.Holds, r.WorkingSet, r.MemoryLimit = s.holds.open(), usage.WorkingSet, usage.Limit
		r.Stopping = s.state.Phase > lifecycle.Running
		if r.Stopping {
			r.RequestsInFlight = s.traffic.inFlight()
		}
	}
	r.Phase, r.Phases = s.state.Phase.String(), lifecycle.PhaseNames[:lifecycle.Done]
	r.Ready, r.Live, r.BeenReady = s.state.Ready(), s.state.Live(), s.state.BeenReady
	r.Uptime, r.KillAt, r.Forwarded, r.Reaped = s.loop.Now(), s.state.KillAt(), s.forwarder.Count(), s.orphans
	r.NotReady, r.NotLive, r.Checks = shuttingDown, shuttingDown, s.checks.all()
	if check := s.checks.failing(health.Readiness); s.state.Phase == lifecycle.Starting {
		r.NotReady = s.startup.doing
	} else if s.state.Phase == lifecycle.Running && check != nil {
		r.NotReady = check.Reason()
	}
	if check := s.checks.failing(health.Liveness); check != nil {
		r.NotLive = check.Reason()
	}
	return r
}
