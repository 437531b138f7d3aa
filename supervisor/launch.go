package supervisor

import (
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/drainit/drainit/internal/hint"
	"github.com/drainit/drainit/internal/logging"
	"github.com/drainit/drainit/internal/platform"
	"github.com/drainit/drainit/internal/procfs"
	"github.com/drainit/drainit/reaper"
	"github.com/drainit/drainit/supervisor/lifecycle"
)

// launch takes the last steps of start-up, none of which waits, and starts the service.
func (s *supervisor) launch() error {
	c, err := s.prepare()
	if s.takeSignals(); err != nil || s.state.Phase != lifecycle.Starting {
		return err
	}
	if err := s.startForeground(c, s.serviceExited); err != nil {
		return err
	}
	s.startedAt = s.now()
	s.log.Debug(logging.ServiceStarted, fmt.Sprintf("started %s (pid %d)", s.name, s.group),
		logging.Int("pid", s.group), logging.String("process", s.name))
	s.step(lifecycle.Event{Kind: lifecycle.Started})
	s.startChecks()

	// The rest is done while the service loads.
	if s.stdin != nil {
		_ = unix.Close(s.stdin.service)
		go s.stdin.copy()
	}
	s.releaseInherited()
	s.memory = platform.WatchMemory("")
	return nil
}

// prepare returns the service's command.
func (s *supervisor) prepare() (c reaper.Command, err error) {
	if err := s.dropUser(); err != nil {
		return c, err
	}
	if err := s.enterDirectory(); err != nil {
		return c, err
	}
	if s.config.Umask >= 0 {
		unix.Umask(s.config.Umask)
	}
	if c.Args, err = s.arguments(); err != nil {
		return c, err
	}
	s.warnOfMissingHooks()
	env, err := s.prepareChecks(s.env)
	if err == nil && s.config.Holds {
		env, err = s.acceptHolds(env)
	}
	if err == nil && s.config.StopStdin != "" {
		if s.stdin, err = newStdinRelay(); err == nil {
			c.Stdio[0] = s.stdin.service
			s.inputs = append(s.inputs, procfs.PipeName(procfs.Self, s.stdin.service))
			s.terminal.Reclaim()
		}
	}
	c.Env, c.Activated = env, true
	return c, err
}

func (s *supervisor) dropUser() error {
	if s.config.User == "" {
		return nil
	}
	user, err := s.lookUpUser()
	if err == nil {
		err = user.Become()
	}
	if !s.homeSet {
		s.env = s.env.With("HOME", user.Home)
	}
	s.watchParent()
	return err
}

func (s *supervisor) enterDirectory() error {
	if dir := s.config.Dir; dir != "" {
		if err := unix.Chdir(dir); err != nil {
			return hint.With(fmt.Errorf("cannot enter the directory %s for --chdir: %w", dir, err),
				"create it in the image or in a --pre-start hook, and let the service's user enter it")
		}
	}
	s.dir, _ = unix.Getwd()
	if _, set := s.env.Lookup("PWD"); set && s.config.Dir != "" {
		s.env = s.env.With("PWD", s.dir)
	}
	// A user who cannot reach the directory by its path can only inherit it.
	if unix.Access(s.dir, unix.X_OK) != nil {
		s.dir = ""
	}
	return nil
}

func (s *supervisor) arguments() (args []string, err error) {
	args = slices.Clone(s.config.Command)
	for i := 0; s.config.Expand && i < len(args); i++ {
		if args[i], err = s.env.ExpandArgument(args[i]); err != nil {
			return nil, fmt.Errorf("cannot expand argument %d of the command: %w", i, err)
		}
	}
	return args, nil
}

// releaseInherited lets go of what belongs to the service, so that a mount is not
// kept busy and a pipe's or socket's peer sees the service close it.
func (s *supervisor) releaseInherited() {
	if s.dir != "" {
		_ = unix.Chdir("/")
	}
	for _, fd := range openDescriptors() {
		// Whatever drainit opens is close-on-exec, and what it inherited cannot be.
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); fd > unix.Stderr && err == nil && flags&unix.FD_CLOEXEC == 0 {
			_ = unix.Close(fd)
		}
	}
	if s.pid == 1 {
		return // programs in containers write to /proc/1/fd/1 to reach the log
	}
	null, err := unix.Open(os.DevNull, unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	defer unix.Close(null)
	if s.stdin == nil {
		_ = unix.Dup3(null, unix.Stdin, 0)
	}
	if len(s.config.PreStop)+len(s.config.StopCommand)+len(s.config.PostStop) == 0 {
		_ = unix.Dup3(null, unix.Stdout, 0)
	}
}

func openDescriptors() []int {
	fds, err := procfs.Numbers("/proc/self/fd")
	for fd := 0; err != nil && fd < 1024; fd++ {
		fds = append(fds, fd)
	}
	return fds
}
