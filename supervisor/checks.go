package supervisor

import (
	"fmt"
	"time"

	"github.com/drainit/drainit/health"
	"github.com/drainit/drainit/internal/environ"
	"github.com/drainit/drainit/internal/lifecycle"
	"github.com/drainit/drainit/internal/logging"
	"github.com/drainit/drainit/internal/poll"
	"github.com/drainit/drainit/internal/sockets"
)

// checks runs the endpoints and the monitor.
type checks struct {
	*dependencies
	report    health.Reporter
	monitor   *health.Monitor // nil when nothing reads health
	manager   *manager
	unready   *poll.Timer
	startedAt time.Duration
	announced bool
}

func newChecks(dependencies *dependencies, report health.Reporter) *checks {
	c := &checks{dependencies: dependencies, report: report, manager: newManager(dependencies)}
	c.unready = c.loop.NewTimer(c.explainUnready)
	return c
}

// probeHost returns what checks and waits run on.
func (s *dependencies) probeHost() health.Host {
	return health.Host{Loop: s.loop, Dir: s.dir, Env: s.env, Children: s.children, View: s.view}
}

func (s *dependencies) resolve(flag string, spec health.TargetSpec) (health.Target, error) {
	target, err := spec.Resolve(s.env, s.config.CheckHeaders...)
	if err != nil {
		err = fmt.Errorf("cannot use %s %s: %w", flag, spec.Name(), err)
	}
	return target, err
}

// prepare makes the monitor, and returns env with what sd_notify needs. port is
// the one that the user has named as the service's, or zero.
func (c *checks) prepare(env environ.Env, port sockets.Port) (environ.Env, error) {
	config := c.config
	if !config.ReadsHealth() {
		return env, nil
	}
	c.monitor = health.NewMonitor(c.probeHost(), config.Timing, c.changed)
	c.monitor.ReadyOnce = config.HealthAddr.Port == 0
	if err := c.add(health.Readiness, config.ReadyChecks); err != nil {
		return nil, err
	}
	guessed := port == 0
	if guessed {
		port, _ = health.ParsePort(c.env.Get("PORT"))
	}
	if config.ReadyNotify {
		c.monitor.Add(health.Readiness, health.Target{Kind: health.Notify, Name: "sd_notify"})
	} else if port != 0 && port != config.HealthAddr.Port && len(config.ReadyChecks) == 0 && !config.ReadyAtStart {
		c.monitor.Add(health.Readiness, health.LocalPort(port))
		c.monitor.MayNeverBeReady = guessed
	}
	c.manager.speaksForService = config.ReadyAtStart || len(c.monitor.Checks) > 0
	if err := c.add(health.Liveness, config.LiveChecks); err != nil {
		return nil, err
	}
	if config.HasHeartbeat() {
		path, err := c.env.Expand(config.HeartbeatFile)
		if err != nil {
			return nil, fmt.Errorf("cannot use --heartbeat %s: %w", config.HeartbeatFile, err)
		}
		c.monitor.Add(health.Liveness, health.Target{Kind: health.Heartbeat, Name: "heartbeat", Path: path})
	}
	if config.ReadyNotify || config.HeartbeatNotify {
		return c.acceptNotify(env)
	}
	return env, nil
}

func (c *checks) add(role health.Role, specs []health.TargetSpec) error {
	for _, spec := range specs {
		target, err := c.resolve("--"+string(role)+"-check", spec)
		if err != nil {
			return err
		}
		c.monitor.Add(role, target)
	}
	return nil
}

func (c *checks) acceptNotify(env environ.Env) (environ.Env, error) {
	socket, err := health.ListenNotify(c.loop, c.view.Owns, func(message health.Message) {
		c.monitor.Notified(message)
		c.manager.relay(message)
	})
	if err != nil {
		return nil, err
	}
	c.cleanups = append(c.cleanups, socket.Remove)
	return c.manager.replace(env, socket.Address), nil
}

func (c *checks) start() {
	c.startedAt = c.loop.Now()
	if c.monitor != nil {
		c.monitor.Start()
	}
	if c.failing(health.Readiness) == nil {
		c.emit(lifecycle.Readiness(true))
	} else {
		c.unready.After(2 * firstWaitReport)
	}
}

func (c *checks) stop() {
	c.manager.send("STOPPING=1")
	c.unready.Stop()
	if c.monitor != nil {
		c.monitor.Stop()
	}
}

func (c *checks) changed(check *health.Check) {
	for _, other := range c.monitor.Checks {
		if other != check && other.Role == check.Role && !other.Passing { // that one decides the endpoint
			c.log.Info(logging.CheckChanged, describeCheck(check), logging.String("check", check.Name))
			return
		}
	}
	if check.Role == health.Liveness {
		c.manager.starve = !check.Passing
		c.emit(lifecycle.Liveness(check.Passing))
	} else {
		c.emit(lifecycle.Readiness(check.Passing))
	}
}

func (c *checks) all() []*health.Check {
	if c.monitor == nil {
		return nil
	}
	return c.monitor.Checks
}

func (c *checks) failing(role health.Role) *health.Check {
	if c.monitor == nil {
		return nil
	}
	return c.monitor.Failing(role)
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

// announce tells the service manager when the service is first ready.
func (c *checks) announce(ready bool) {
	if ready && !c.announced {
		c.announced = true
		c.manager.checksPassed()
	}
}
