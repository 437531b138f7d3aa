package supervisor

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/drainit/drainit/internal/environ"
	"github.com/drainit/drainit/internal/hint"
	"github.com/drainit/drainit/internal/self"
)

// --post-stop also runs after a failed start, so that a Job's sidecar is told to
// quit. drainit may then still be root, and hold secrets that the service would
// never have seen.

// progress is how far the start has come, where that matters to --post-stop.
type progress struct {
	envLoaded, preStartDone bool
	dropTried, dropped      bool
	inDirectory             bool
}

// preparePostStop takes those steps that a failed start has left out and that limit
// the service: its user, umask and directory. An error means that the hook must not run.
func (s *startup) preparePostStop(done func(error)) {
	if s.inDirectory {
		done(nil)
		return
	}
	s.cancelled = false // the failure began a stop, which cancelled the steps
	s.applyUmask()
	if s.config.User == "" || s.dropped {
		s.findPostStopDirectory(done)
		return
	}
	refuse := func(err error) {
		done(fmt.Errorf("it is not run, because drainit cannot become the service's user: %w", err))
	}
	hooksPending := len(s.config.PreStart) > 0 && !s.preStartDone
	switch {
	case s.dropTried:
		refuse(errors.New("the change has already failed"))
	case strings.Contains(s.config.User, "${") && (hooksPending || !s.envLoaded && len(s.config.EnvSources) > 0):
		refuse(hint.New("a step that did not finish could have set a variable in --user", "write the user's name or number in --user"))
	default:
		s.planUser(func(err error) {
			if err == nil {
				err = s.dropForPostStop(hooksPending)
			}
			if err != nil {
				refuse(err)
				return
			}
			s.findPostStopDirectory(done)
		})
	}
}

// dropForPostStop changes the user of the loop's thread, which is the one that forks.
func (s *startup) dropForPostStop(hooksPending bool) error {
	s.removeSockets()
	s.nameUser()
	if hooksPending || !s.envLoaded {
		s.env = s.namedByPostStop()
	}
	self.EraseArguments()
	return s.change.OnThread()
}

// namedByPostStop returns the variables that the hook gets if the environment is
// unfinished, since the steps that remain might have blanked any password in it.
func (s *startup) namedByPostStop() environ.Env {
	names := []string{"PATH", "HOME", "USER", "LOGNAME"}
	for i := range s.config.PostStop {
		names = append(names, strings.FieldsFunc(s.config.PostStop[i:].Name(), func(r rune) bool {
			return r != '_' && !unicode.IsLetter(r) && !unicode.IsDigit(r)
		})...)
	}
	return slices.DeleteFunc(slices.Clone(s.env), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return !slices.Contains(names, name)
	})
}

// findPostStopDirectory uses --chdir if the user can enter it. It may not have been made yet.
func (s *startup) findPostStopDirectory(done func(error)) {
	dir, err := expand(s.env, "--chdir", s.config.Dir)
	if err != nil || dir == "" {
		done(nil)
		return
	}
	var usable bool
	check := func() { usable = self.CanEnter(dir) }
	s.offload(func() error {
		if s.config.User != "" && !s.dropped { // the other threads are still root's
			return s.change.As(check)
		}
		check()
		return nil
	}, func(error) {
		if usable {
			s.dir = dir
		}
		done(nil)
	})
}
