package supervisor

import (
	"fmt"
	"path"

	"github.com/drainit/drainit/internal/environ"
	"github.com/drainit/drainit/internal/lifecycle"
	"github.com/drainit/drainit/internal/program"
	"github.com/drainit/drainit/internal/self"
	"github.com/drainit/drainit/reaper"
)

func (s *startup) checkStopHooks(done func(error)) { s.hooks.warnOfMissing(func() { done(nil) }) }

// launch opens what the service talks to, and starts it.
func (s *startup) launch(done func(error)) {
	s.doing = "starting"
	c := reaper.Command{Role: reaper.Service, Env: s.env}
	var stdio reaper.Stdio
	for _, prepare := range []func() error{
		func() (err error) { c.Args, err = s.arguments(); return err },
		s.traffic.prepare,
		func() (err error) { c.Env, err = s.checks.prepare(c.Env, s.traffic.port); return err },
		func() (err error) { c.Env, err = s.acceptHolds(c.Env); return err },
		func() (err error) { stdio[0], err = s.hooks.serviceInput(); return err },
	} {
		if err := prepare(); err != nil {
			done(err)
			return
		}
	}
	var child *reaper.Child
	first, stale := true, false
	failed := func(err error) {
		if stale && !s.cancelled { // a later run began with the first one's search, and the file may have changed
			stale = false
			child.Start(stdio)
			return
		}
		done(err)
	}
	child = s.startForeground(c, stdio, reaper.Events{Failed: failed, Exited: func(reaper.Exit) {}, Started: func(pid int) {
		s.journal.started(pid, path.Base(c.Args[0]))
		if first && !s.cancelled {
			s.serviceStarted(stdio)
		}
		first = false
	}})
	s.again = func() {
		stale = true
		child.Start(stdio)
	}
}

func (s *startup) serviceStarted(stdio reaper.Stdio) {
	s.emit(lifecycle.Started{})
	s.checks.start()
	s.memory.start()
	s.hooks.serviceStarted()
	if !s.config.Lifecycle.Repeat { // or the next run needs them
		self.Release(self.Keep{Directory: s.needsDirectory() && s.dir == "", Stdin: stdio[0] != 0, Stdout: s.hooks.exist()})
	}
}

// arguments returns the service's command, each word expanded at most once.
func (s *startup) arguments() (args []string, err error) {
	line := s.config.DefaultWords
	rest := s.config.Command[len(line):]
	if line != nil {
		args, err = line.Words(s.env)
		if err != nil {
			return nil, fmt.Errorf("cannot expand --default-command: %w", err)
		}
	}
	if s.config.Expand {
		// Blanks stand in for the words before, so that an error gives the argument's place.
		rest, err = program.ExpandArguments(append(make([]string, len(line)), rest...), s.env)
		if err != nil {
			return nil, err
		}
		rest = rest[len(line):]
	}
	return append(args, rest...), nil
}

// acceptHolds returns env with the address of the socket for holds, if there is to be one.
func (s *startup) acceptHolds(env environ.Env) (environ.Env, error) {
	if s.holdSocket == "" {
		added, err := s.holds.listen(nil)
		s.holdSocket = added.Get(environ.HoldSocketVar)
		if s.holdSocket == "" {
			return env, err
		}
	}
	return env.With(environ.HoldSocketVar, s.holdSocket), nil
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
