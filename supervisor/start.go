package supervisor

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"time"

	"github.com/drainit/drainit/forward"
	"github.com/drainit/drainit/health"
	"github.com/drainit/drainit/internal/account"
	"github.com/drainit/drainit/internal/environ"
	"github.com/drainit/drainit/internal/hint"
	"github.com/drainit/drainit/internal/logging"
	"github.com/drainit/drainit/internal/poll"
	"github.com/drainit/drainit/internal/program"
	"github.com/drainit/drainit/internal/self"
	"github.com/drainit/drainit/reaper"
	"github.com/drainit/drainit/supervisor/lifecycle"
)

// StartConfig is the part of Config that is about the start.
type StartConfig struct {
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

// startup is the work before the service runs. A step returns to the loop while
// it waits, so probes, orphans and stop requests are served throughout.
type startup struct {
	*site
	signals *forward.Receiver
	journal *journal
	checks  *checks
	holds   *holdGate
	memory  *memoryWatch
	hooks   *stopHooks
	traffic *traffic

	doing     string // the step in hand, as /ready tells it
	cancelled bool
	abort     func() // ends what the step in hand is waiting for
	homeSet   bool   // by the user, which wins over --user
	again     func() // starts the service's command once more
}

// A startStep calls done once, at any time, unless start-up is cancelled first.
type startStep func(done func(error))

func (s *startup) begin() {
	s.doing = "starting"
	s.run([]startStep{
		s.listen,
		s.loadEnvironment,
		s.checkUser,
		s.waitForDependencies,
		s.runPreStart,
		s.dropUser,
		s.enterDirectory,
		s.checkStopHooks,
		s.launch,
	}, func(err error) {
		if err != nil {
			code := program.ExitCode(err)
			if failed, is := errors.AsType[hookError](err); is {
				code = failed.Code()
			}
			s.log.Fail(logging.StartFailed, err, logging.Int("exit_code", code))
			s.emit(lifecycle.StartFailed{Code: code})
		}
	})
}

// run takes the steps in order, until one fails or a stop is requested.
func (s *startup) run(steps []startStep, done func(error)) {
	if len(steps) == 0 {
		done(nil)
		return
	}
	steps[0](func(err error) {
		s.abort = nil
		switch s.takeSignals(); {
		case s.cancelled:
		case err != nil:
			done(err)
		default:
			s.run(steps[1:], done)
		}
	})
}

func (s *startup) cancel() {
	if s.cancelled = true; s.abort != nil {
		s.abort()
	}
}

// offload runs work beside the loop, because any file that a user names may be
// a FIFO or on a hung mount, and then passes its error to done.
func (s *startup) offload(work func() error, done func(error)) {
	var err error
	s.loop.Offload(func() { err = work() }, func() {
		if !s.cancelled {
			done(err)
		}
	})
}

func (s *startup) listen(done func(error)) {
	forward.WatchParent(s.config.ParentDeath)
	done(errors.Join(s.loop.Watch(s.signals.Descriptor(), poll.Readable, s.takeSignals), s.checks.listen()))
}

func (s *startup) loadEnvironment(done func(error)) {
	if len(s.config.EnvSources)+len(s.config.Secrets) == 0 {
		done(nil)
		return
	}
	s.doing = "starting: reading the environment"
	var env environ.Env
	var set []environ.Variable
	s.offload(func() (err error) {
		env, set, err = s.config.Env.Apply(s.config.EnvSources, s.config.Secrets)
		return err
	}, func(err error) {
		if err == nil {
			s.env = env
			s.noteSet(set)
		}
		done(err)
	})
}

// noteSet looks over variables that the user has set.
func (s *startup) noteSet(variables []environ.Variable) {
	for _, v := range variables {
		s.homeSet = s.homeSet || v.Name == "HOME"
		if v.LooksCommented {
			s.log.Warn(logging.ConfigWarning, `the value of `+v.Name+` has " # " in it, which is kept: values are literal`,
				logging.Hint("put a comment on its own line, or quote the value if it is meant"))
		}
	}
}

// checkUser refuses an unknown user before any waiting, unless a hook may create it.
func (s *startup) checkUser(done func(error)) {
	if s.config.User == "" || len(s.config.PreStart) > 0 || len(s.config.WaitFor) == 0 {
		done(nil)
		return
	}
	s.lookUpUser(func(_ account.Account, err error) { done(err) })
}

func (s *startup) lookUpUser(done func(account.Account, error)) {
	var user account.Account
	s.offload(func() (err error) {
		user, err = account.Lookup(s.config.User, "/etc/passwd", "/etc/group")
		return err
	}, func(err error) { done(user, err) })
}

func (s *startup) dropUser(done func(error)) {
	if s.config.User == "" {
		done(nil)
		return
	}
	s.lookUpUser(func(user account.Account, err error) {
		if err == nil {
			err = user.Become()
		}
		if !s.homeSet {
			s.env = s.env.With("HOME", user.Home)
		}
		forward.WatchParent(s.config.ParentDeath)
		done(err)
	})
}

func (s *startup) enterDirectory(done func(error)) {
	if s.config.Umask >= 0 {
		self.SetUmask(s.config.Umask)
	}
	var dir string
	var reachable bool
	s.offload(func() (err error) {
		dir, reachable, err = self.Enter(s.config.Dir)
		return err
	}, func(err error) {
		if err != nil {
			err = hint.With(fmt.Errorf("cannot enter the directory %s for --chdir: %w", s.config.Dir, err),
				"create it in the image or in a --pre-start hook, and let the service's user enter it")
		}
		if _, set := s.env.Lookup("PWD"); set && s.config.Dir != "" {
			s.env = s.env.With("PWD", dir)
		}
		if reachable {
			s.dir = dir
		}
		done(err)
	})
}

func (s *startup) checkStopHooks(done func(error)) { s.hooks.warnOfMissing(func() { done(nil) }) }

// launch opens what the service talks to, and starts it.
func (s *startup) launch(done func(error)) {
	c := reaper.Command{Role: reaper.Service, Env: s.env}
	var stdio reaper.Stdio
	for _, prepare := range []func() error{
		func() (err error) { c.Args, err = s.arguments(); return err },
		s.traffic.prepare,
		s.memory.prepare,
		func() (err error) { c.Env, err = s.checks.prepare(c.Env, s.traffic.port); return err },
		func() (err error) { c.Env, err = s.holds.listen(c.Env); return err },
		func() (err error) { stdio[0], err = s.hooks.serviceInput(); return err },
	} {
		if err := prepare(); err != nil {
			done(err)
			return
		}
	}
	first := true
	child := s.startForeground(c, stdio, reaper.Events{Failed: done, Exited: func(reaper.Exit) {}, Started: func(pid int) {
		if s.journal.started(pid, path.Base(c.Args[0])); first && !s.cancelled {
			s.serviceStarted(stdio)
		}
		first = false
	}})
	s.again = func() { child.Start(stdio) }
}

func (s *startup) serviceStarted(stdio reaper.Stdio) {
	s.emit(lifecycle.Started{})
	s.checks.start()
	s.memory.start()
	s.hooks.serviceStarted()
	if !s.config.Lifecycle.Repeat { // or the next run needs them
		self.Release(self.Keep{Directory: s.dir == "", Stdin: stdio[0] != 0, Stdout: s.hooks.exist()})
	}
}

func (s *startup) arguments() (args []string, err error) {
	args = slices.Clone(s.config.Command)
	for i := 0; s.config.Expand && i < len(args); i++ {
		if args[i], err = s.env.ExpandArgument(args[i]); err != nil {
			return nil, fmt.Errorf("cannot expand argument %d of the command: %w", i, err)
		}
	}
	return args, nil
}

// startForeground starts the service or a hook: the process that signals and the terminal go to.
func (s *startup) startForeground(c reaper.Command, stdio reaper.Stdio, events reaper.Events) *reaper.Child {
	if stdio[0] == 0 {
		c.Terminal = s.terminal.Offer()
	}
	events.Forked = func(pid int) { s.view.Lead(pid, path.Base(c.Args[0])) }
	child := s.children.Child(c, events)
	s.abort = child.Cancel
	child.Start(stdio)
	return child
}
