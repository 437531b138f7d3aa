package supervisor

import (
	"syscall"
	"time"

	"github.com/drainit/drainit/health"
	"github.com/drainit/drainit/internal/environ"
	"github.com/drainit/drainit/supervisor/lifecycle"
)

// Config is a validated command line.
type Config struct {
	Command   []string
	Env       environ.Env
	Lifecycle lifecycle.Config

	Group       bool
	LogOrphans  bool
	ParentDeath syscall.Signal

	Holds       bool
	DrainPort   string // may hold variables
	PreStop     []string
	StopCommand []string
	StopStdin   string
	PostStop    []string

	HealthAddr      health.Address // its port is zero when off
	ReadyChecks     []health.TargetSpec
	ReadyNotify     bool
	ReadyAtStart    bool // --ready-check none
	LiveChecks      []health.TargetSpec
	HeartbeatFile   string
	HeartbeatNotify bool
	Timing          health.Timing

	EnvSources  []environ.Source
	Secrets     []string
	Expand      bool
	WaitFor     []health.TargetSpec
	WaitTimeout time.Duration
	PreStart    []string // each a command line or a directory
	User        string
	Dir         string
	Umask       int // negative to leave it alone
}

// ReadsHealth reports whether anything uses the results of checks.
func (c *Config) ReadsHealth() bool {
	return c.HealthAddr.Port != 0 || c.Lifecycle.StopIfUnhealthy || c.Env.Get(health.NotifySocketVar) != ""
}

// threads returns how many idle threads the runtime may come to need: one to
// run goroutines, one for its poller, one for a blocked log write, one in hand,
// and one for each other call that can block.
func (c *Config) threads() int {
	n := 4 + len(c.ReadyChecks) + len(c.LiveChecks)
	if c.HeartbeatFile != "" {
		n++
	}
	if c.StopStdin != "" {
		n++
	}
	return n
}
