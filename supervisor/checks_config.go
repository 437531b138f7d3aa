package supervisor

import "github.com/drainit/drainit/health"

// ChecksConfig is the part of Config that is about health.
type ChecksConfig struct {
	HealthAddr      health.Address // its port is zero when off
	ReadyChecks     []health.TargetSpec
	ReadyNotify     bool
	ReadyAtStart    bool // --ready-check none
	LiveChecks      []health.TargetSpec
	CheckHeaders    []health.HeaderSpec
	HeartbeatFile   string
	HeartbeatNotify bool
	Timing          health.Timing
}

// ReadsHealth reports whether anything uses the results of checks.
func (c *Config) ReadsHealth() bool {
	return c.HealthAddr.Port != 0 || c.Lifecycle.StopIfUnhealthy || c.Env.Get(health.NotifySocketVar) != ""
}

// HasHeartbeat reports whether --heartbeat is given.
func (c *ChecksConfig) HasHeartbeat() bool { return c.HeartbeatFile != "" || c.HeartbeatNotify }

// FeedsWatchdog reports whether a service manager's watchdog follows liveness.
func (c *Config) FeedsWatchdog() bool {
	return c.HasHeartbeat() && health.FindManager(c.Env).Watchdog > 0
}

// checkThreads returns how many checks may block at once.
func (c *ChecksConfig) checkThreads() int {
	n := len(c.ReadyChecks) + len(c.LiveChecks)
	if c.HeartbeatFile != "" {
		n++
	}
	return n
}
