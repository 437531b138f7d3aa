package supervisor

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"

	"github.com/drainit/drainit/forward"
	"github.com/drainit/drainit/internal/account"
	"github.com/drainit/drainit/internal/environ"
	"github.com/drainit/drainit/internal/handover"
	"github.com/drainit/drainit/internal/hint"
	"github.com/drainit/drainit/internal/logging"
	"github.com/drainit/drainit/internal/mkdir"
	"github.com/drainit/drainit/internal/self"
)

// The steps that give drainit the service's user, umask and directory.

func expand(env environ.Env, flag, text string) (string, error) {
	value, err := env.Expand(text)
	if err != nil {
		err = fmt.Errorf("cannot use %s %s: %w", flag, text, err)
	}
	return value, err
}

// checkUser refuses an unknown user before any waiting, unless a hook may create it.
func (s *startup) checkUser(done func(error)) {
	if len(s.config.PreStart) > 0 || len(s.config.WaitFor) == 0 {
		done(nil)
		return
	}
	s.planUser(done)
}

func (s *startup) planUser(done func(error)) {
	if s.config.User == "" {
		done(nil)
		return
	}
	s.offload(func() error {
		spec, err := expand(s.env, "--user", s.config.User)
		if err == nil {
			s.change, err = account.System.Plan(spec, account.Self())
		}
		return err
	}, done)
}

func (s *startup) setUmask(done func(error)) {
	if s.config.Umask >= 0 {
		self.SetUmask(s.config.Umask)
	}
	done(nil)
}

func (s *startup) makeDirectories(done func(error)) {
	if len(s.config.Mkdir) == 0 {
		done(nil)
		return
	}
	s.doing = "starting: making directories"
	s.offload(func() (err error) {
		paths := make([]string, len(s.config.Mkdir))
		for i, text := range s.config.Mkdir {
			if paths[i], err = expand(s.env, "--mkdir", text); err != nil {
				return err
			}
		}
		return mkdir.All(paths, s.change.NewOwner())
	}, done)
}

func (s *startup) dropUser(done func(error)) {
	if s.config.User == "" {
		done(nil)
		return
	}
	if s.change.Short() {
		s.logUserKept()
	}
	s.nameUser()
	s.reexec(AfterDrop, func() error {
		defer forward.WatchParent(s.config.ParentDeath)
		return s.change.BeforeExec()
	}, func(cause error) {
		if !errors.Is(cause, handover.ErrUnavailable) {
			done(cause)
			return
		}
		err := s.change.InPlace()
		forward.WatchParent(s.config.ParentDeath)
		if err == nil && !errors.Is(cause, handover.ErrNoProc) {
			s.log.Warn(logging.Fallback, "the service cannot open /proc/"+strconv.Itoa(self.PID)+"/fd, because "+cause.Error(),
				logging.Hint("check that the user may execute drainit's file, as with chmod 755"))
		}
		done(err)
	})
}

func (s *startup) logUserKept() {
	message := "carrying on as user " + s.change.Account.String() + ", with no right to become " + s.change.Asked.String()
	if s.change.KeepsRootGroup() {
		s.log.Warn(logging.UserKept, message+" or to leave root's group 0",
			logging.Hint("have the platform set the group too, as with runAsGroup, or ask for it: --user USER:0"))
	} else {
		s.log.Info(logging.UserKept, message)
	}
}

// nameUser makes the variables that describe the user agree with it.
func (s *startup) nameUser() {
	user := s.change.Account
	if user.Home != "" && !s.explicit["HOME"] { // Home is empty if the platform picked the user, and so has set HOME
		s.env = s.env.With("HOME", user.Home)
	}
	for _, name := range []string{"USER", "LOGNAME"} {
		if _, set := s.env.Lookup(name); set && !s.explicit[name] {
			s.env = s.env.With(name, user.Name)
		}
	}
}

// needsDirectory reports whether drainit may run or look at something in the
// service's directory once the service has started.
func (s *startup) needsDirectory() bool { return s.hooks.exist() || s.config.ReadsHealth() }

func (s *startup) enterDirectory(done func(error)) {
	if s.config.Dir == "" && !s.needsDirectory() {
		done(nil)
		return
	}
	var dir string
	var reachable bool
	s.offload(func() error {
		if s.config.Dir != "" {
			target, err := expand(s.env, "--chdir", s.config.Dir)
			if err != nil {
				return err
			}
			if err := self.Enter(target); err != nil {
				return hint.With(fmt.Errorf("cannot enter the directory %s for --chdir: %w", cmp.Or(target, `""`), err),
					"create it in the image or with --mkdir, and let the service's user enter it")
			}
		}
		dir, reachable = self.Directory()
		return nil
	}, func(err error) {
		if _, set := s.env.Lookup("PWD"); set && s.config.Dir != "" {
			s.env = s.env.With("PWD", dir)
		}
		if reachable {
			s.dir = dir
		}
		done(err)
	})
}
