package supervisor

import (
	"time"

	"github.com/drainit/drainit/health"
	"github.com/drainit/drainit/internal/logging"
)

// slowStart is how long a service may load before that alone is worth a warning.
const slowStart = time.Minute

// explainUnready logs why the service is not ready yet, at doubling intervals.
// No state changes in that time, and Kubernetes does not show a probe's body.
func (c *checks) explainUnready() {
	if c.announced {
		return
	}
	waited := c.loop.Now() - c.startedAt
	c.unready.After(waited)
	reason := describeCheck(c.failing(health.Readiness))
	dormant := c.monitor.Dormant()
	if !c.config.isOverdue(waited, dormant != nil) {
		c.log.Info(logging.WaitingFor, "not ready yet: "+reason)
		return
	}
	message := "not ready after " + logging.Round(waited) + ": " + reason
	if dormant != nil {
		message += "; until it is ready, check " + dormant.Name + " cannot fail, so nothing restarts it"
	}
	fix := "if it is not just slow to load, see the service's output; a startup probe on /startup restarts one that never comes up"
	if c.monitor.MayNeverBeReady {
		fix = "if it is not just slow to load, see that it listens on $PORT; --ready-check none makes it ready, and its live checks count, from the start"
	}
	c.log.Warn(logging.WaitingFor, message, logging.Millis("elapsed_ms", waited), logging.String("reason", reason), logging.Hint(fix))
}

// isOverdue reports whether a service that has never been ready deserves a warning.
func (c *ChecksConfig) isOverdue(waited time.Duration, liveCheckWaits bool) bool {
	if liveCheckWaits { // by now it would have failed a service that had been ready
		return waited/time.Duration(c.Timing.Failures) >= c.Timing.Interval || waited >= slowStart
	}
	return c.HealthAddr.Port != 0 && waited >= slowStart
}
