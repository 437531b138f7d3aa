package supervisor

import (
	"github.com/drainit/drainit/health"
	"github.com/drainit/drainit/internal/account"
	"github.com/drainit/drainit/internal/environ"
	"github.com/drainit/drainit/internal/logging"
	"github.com/drainit/drainit/internal/poll"
	"github.com/drainit/drainit/internal/procfs"
	"github.com/drainit/drainit/internal/program"
	"github.com/drainit/drainit/reaper"
	"github.com/drainit/drainit/supervisor/lifecycle"
)

// startup is the work before the service runs. Each step returns to the loop
// while it waits, so probes, orphans and stop requests are served throughout.
type startup struct {
	doing        string // the step in hand, as /ready tells it
	homeSet      bool   // by the user, which wins over --user
	dependencies []*dependency
}

func (s *supervisor) start() {
	s.doing = "starting"
	err := s.loop.Watch(s.signals.Descriptor(), poll.Readable, s.takeSignals)
	if err == nil && s.config.HealthAddr.Port != 0 {
		_, err = health.Listen(s.loop, s.config.HealthAddr, s.report)
	}
	if pipe := procfs.PipeName(procfs.Self, 0); pipe != "" {
		s.inputs = append(s.inputs, pipe)
	}
	s.watchParent()
	s.then(err, s.loadEnvironment)
}

// then takes the next step, unless the last one failed or a stop has been requested.
func (s *supervisor) then(err error, next func()) {
	s.takeSignals()
	switch {
	case s.state.Phase != lifecycle.Starting:
	case err != nil:
		s.failStart(err, program.ExitCode(err))
	default:
		next()
	}
}

func (s *supervisor) failStart(err error, code int) {
	s.log.Fail(logging.StartFailed, err, logging.Int("exit_code", code))
	s.step(lifecycle.Event{Kind: lifecycle.StartFailed, Status: reaper.Status{Exit: code}})
}

func (s *supervisor) loadEnvironment() {
	if len(s.config.EnvSources)+len(s.config.Secrets) == 0 {
		s.checkUser()
		return
	}
	s.doing = "starting: reading the environment"
	var env environ.Env
	var set []environ.Variable
	var err error
	s.loop.Offload(func() { // a file may be a FIFO, or on a slow mount
		env, set, err = s.config.Env.Apply(s.config.EnvSources, s.config.Secrets)
	}, func() {
		if err == nil {
			s.env = env
			s.noteSet(set)
		}
		s.then(err, s.checkUser)
	})
}

// noteSet looks over variables that the user has set.
func (s *supervisor) noteSet(variables []environ.Variable) {
	for _, v := range variables {
		s.homeSet = s.homeSet || v.Name == "HOME"
		if v.LooksCommented {
			s.log.Warn(logging.ConfigWarning, `the value of `+v.Name+` has " # " in it, which is kept: values are literal`,
				logging.Hint("put a comment on its own line, or quote the value if it is meant"))
		}
	}
}

// checkUser refuses an unknown user before any waiting, unless a hook may create it.
func (s *supervisor) checkUser() {
	var err error
	if s.config.User != "" && len(s.config.PreStart) == 0 && len(s.config.WaitFor) > 0 {
		_, err = s.lookUpUser()
	}
	s.then(err, s.waitForDependencies)
}

func (s *supervisor) lookUpUser() (account.Account, error) {
	return account.Lookup(s.config.User, "/etc/passwd", "/etc/group")
}
