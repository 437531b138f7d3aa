// Package supervisor is the loop: it takes an event, steps the lifecycle,
// performs the actions and logs. All of it runs on one thread.
package supervisor

import (
	"os"
	"time"

	"github.com/drainit/drainit/forward"
	"github.com/drainit/drainit/health"
	"github.com/drainit/drainit/internal/boot"
	"github.com/drainit/drainit/internal/environ"
	"github.com/drainit/drainit/internal/logging"
	"github.com/drainit/drainit/internal/poll"
	"github.com/drainit/drainit/internal/program"
	"github.com/drainit/drainit/internal/terminal"
	"github.com/drainit/drainit/reaper"
	"github.com/drainit/drainit/supervisor/lifecycle"
)

type supervisor struct {
	config   *Config
	log      *logging.Logger
	loop     *poll.Loop
	signals  *forward.Receiver
	reaper   *reaper.Reaper
	terminal terminal.Terminal
	pid      int

	state    lifecycle.State
	events   []lifecycle.Event // those that arise while one is being handled
	deadline *poll.Timer

	env environ.Env // as the start-up has made it so far
	dir string      // the service's directory, once drainit has left it

	startup
	children
	sweeper
	waits
	hooks
	reporting
	route     boot.Route // only its guard: updateRoute works out the rest
	forwarded int64
	cleanups  []func()
}

// Run supervises the service and returns the exit code. It must be called on
// the thread that started the process.
func Run(config *Config, signals *forward.Receiver, log *logging.Logger) int {
	loop, err := poll.New()
	if err != nil {
		log.Fail(logging.StartFailed, err)
		return program.OwnFailure
	}
	s := &supervisor{
		config: config, log: log, loop: loop, signals: signals, reaper: reaper.New(), terminal: terminal.Open(),
		pid: os.Getpid(), state: lifecycle.New(&config.Lifecycle), env: config.Env,
	}
	s.deadline = loop.NewTimer(func() {
		// drainit may be running late, and a service that has exited needs no SIGKILL.
		s.collect()
		s.settle()
		s.step(lifecycle.Event{Kind: lifecycle.Deadline})
	})
	s.initChildren()
	s.initSweeper()
	boot.Reserve(config.threads())

	s.start()
	for s.settle(); s.state.Phase != lifecycle.Done; s.settle() {
		s.updateRoute()
		loop.Turn()
	}

	s.terminal.Reclaim()
	for _, cleanup := range s.cleanups {
		cleanup()
	}
	return s.state.ExitCode()
}

func (s *supervisor) now() time.Duration { return s.loop.Now() }

// step gives the lifecycle an event and performs what it asks for. An event
// that an action causes waits until the earlier one's actions are done.
func (s *supervisor) step(event lifecycle.Event) {
	if s.events = append(s.events, event); len(s.events) > 1 {
		return
	}
	for i := 0; i < len(s.events); i++ {
		var actions []lifecycle.Action
		s.state, actions = lifecycle.Step(s.state, s.now(), s.events[i])
		for _, action := range actions {
			s.perform(action)
		}
		s.logHealth()
	}
	s.events = s.events[:0]
	s.deadline.At(s.state.Next())
}

func (s *supervisor) perform(action lifecycle.Action) {
	switch action.Kind {
	case lifecycle.Forward:
		s.forward(action.Order)
	case lifecycle.BeginStop:
		s.beginStop()
	case lifecycle.WatchConnections:
		s.countConnections()
	case lifecycle.AbandonConnections:
		s.abandonConnections()
	case lifecycle.RunHook:
		s.runHook(action.Hook)
	case lifecycle.AbandonHook:
		s.abandonHook(action.Hook)
	case lifecycle.Sweep:
		s.beginSweep(action.Order)
	case lifecycle.Follow:
		s.follow()
	case lifecycle.Report:
		s.logStillWaiting()
	case lifecycle.Kill:
		s.kill()
	case lifecycle.Exit:
		s.logComplete()
	}
}

func (s *supervisor) beginStop() {
	s.logBegin()
	s.logHealth()
	s.notifyManager("STOPPING=1")
	s.cancelDependencies()
	if s.monitor != nil {
		s.monitor.Stop()
	}
	s.watchHolds()
}

// probeHost returns what checks and waits run on.
func (s *supervisor) probeHost() health.Host {
	return health.Host{
		Loop: s.loop, Dir: s.dir, Kill: s.killHelper,
		Start: func(args []string, output int, exited func(reaper.Status)) (int, error) {
			return s.startHelper(args, s.env, output, exited)
		},
	}
}
