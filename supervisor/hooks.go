package supervisor

import (
	"errors"
	"strconv"
	"syscall"

	"github.com/drainit/drainit/forward"
	"github.com/drainit/drainit/internal/environ"
	"github.com/drainit/drainit/internal/hint"
	"github.com/drainit/drainit/internal/logging"
	"github.com/drainit/drainit/internal/program"
	"github.com/drainit/drainit/reaper"
	"github.com/drainit/drainit/supervisor/lifecycle"
)

// maxCommandVar keeps a long command line from making every hook's exec fail.
const maxCommandVar = 64 << 10

// hooks is the hook that a stop is running, if any.
type hooks struct {
	running lifecycle.Hook
	hookPID int
	stdin   *stdinRelay
}

func (s *supervisor) hookEnv() environ.Env {
	command := program.Quote(s.config.Command)
	return s.env.With(environ.CommandVar, command[:min(len(command), maxCommandVar)])
}

func (s *supervisor) hookArgs(hook lifecycle.Hook) []string {
	switch hook {
	case lifecycle.PreStop:
		return s.config.PreStop
	case lifecycle.Ask:
		return s.config.StopCommand
	case lifecycle.PostStop:
	}
	return s.config.PostStop
}

func (s *supervisor) hookName(hook lifecycle.Hook) string {
	if hook == lifecycle.Ask && s.stdin != nil {
		return "stop-stdin"
	}
	return string(hook)
}

func (s *supervisor) runHook(hook lifecycle.Hook) {
	s.running = hook
	if hook == lifecycle.Ask && s.stdin != nil {
		s.log.Info(logging.HookStarted, "writing the --stop-stdin text to the service", s.hookField(hook))
		s.stdin.ask(s.loop, s.config.StopStdin, func(err error) { s.hookEnded(hook, err) })
		return
	}
	env, args := s.hookEnv(), s.hookArgs(hook)
	if hook == lifecycle.PostStop {
		env = env.With(environ.ExitCodeVar, strconv.Itoa(s.state.ExitCode()))
	} else if len(s.service) > 0 {
		env = env.With(environ.ServicePIDVar, strconv.Itoa(s.service[0]))
	}
	s.log.Info(logging.HookStarted, "running --"+string(hook)+" ("+args[0]+")", s.hookField(hook))
	var pid int
	pid, err := s.startHelper(args, env, 0, func(status reaper.Status) {
		if hook == lifecycle.PostStop { // no sweep follows it
			_ = forward.Send(-pid, syscall.SIGKILL)
		}
		if status.Code() != 0 {
			s.hookEnded(hook, errors.New("it "+forward.DescribeExit(status)))
		} else {
			s.hookEnded(hook, nil)
		}
	})
	if s.hookPID = pid; err != nil {
		s.hookEnded(hook, err)
	}
}

func (s *supervisor) hookEnded(hook lifecycle.Hook, err error) {
	if s.running != hook {
		return // it was abandoned
	}
	if s.running, s.hookPID = "", 0; err != nil {
		s.logHookFailure(hook, err)
	}
	s.step(lifecycle.Event{Kind: lifecycle.HookDone, OK: err == nil})
}

func (s *supervisor) abandonHook(hook lifecycle.Hook) {
	if s.running != hook {
		s.logHookFailure(hook, hint.New("the earlier waits left no time to run it", "raise --timeout, or lower --drain-delay"))
		return
	}
	s.killHelper(s.hookPID)
	s.running, s.hookPID = "", 0
	s.logHookFailure(hook, hint.New("it did not finish in time", "make it quicker, or raise --hook-timeout and --timeout"))
}

func (s *supervisor) hookField(hook lifecycle.Hook) logging.Field {
	return logging.String("hook", s.hookName(hook))
}

func (s *supervisor) logHookFailure(hook lifecycle.Hook, err error) {
	s.log.Warn(logging.HookFailed, "--"+s.hookName(hook)+" failed: "+err.Error(), s.hookField(hook), logging.Hint(hint.Of(err)))
}

// warnOfMissingHooks says now what would otherwise show only at the stop. It is
// no error, since the service may yet create the file.
func (s *supervisor) warnOfMissingHooks() {
	for _, hook := range []lifecycle.Hook{lifecycle.PreStop, lifecycle.Ask, lifecycle.PostStop} {
		if args := s.hookArgs(hook); len(args) > 0 {
			if _, err := program.Find(reaper.Command{Args: args, Env: s.env}); err != nil {
				s.log.Warn(logging.ConfigWarning, "--"+string(hook)+" will fail: "+err.Error(), logging.Hint(hint.Of(err)))
			}
		}
	}
}
