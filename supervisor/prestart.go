package supervisor

import (
	"errors"
	"fmt"
	"os"
	"sort"
	"strings"

	"github.com/drainit/drainit/forward"
	"github.com/drainit/drainit/internal/environ"
	"github.com/drainit/drainit/internal/logging"
	"github.com/drainit/drainit/internal/procfs"
	"github.com/drainit/drainit/internal/program"
	"github.com/drainit/drainit/reaper"
	"github.com/drainit/drainit/supervisor/lifecycle"
)

// runPreStart runs the --pre-start values in order. A directory is listed when
// its turn comes, so an earlier hook may fill it.
func (s *supervisor) runPreStart(values []string) {
	if len(values) == 0 {
		s.then(s.launch(), func() {})
		return
	}
	s.doing = fmt.Sprintf("starting: running pre-start hook %d of %d", len(s.config.PreStart)-len(values)+1, len(s.config.PreStart))
	commands, err := s.preStartCommands(values[0])
	s.then(err, func() {
		s.runCommands(commands, func() { s.runPreStart(values[1:]) })
	})
}

func (s *supervisor) preStartCommands(value string) ([][]string, error) {
	if info, err := os.Stat(value); err != nil || !info.IsDir() {
		words, err := program.Split(value)
		return [][]string{words}, err
	}
	names, err := procfs.Names(value)
	if err != nil {
		return nil, fmt.Errorf("cannot list the pre-start hooks in %s: %w", value, err)
	}
	sort.Sort(sort.StringSlice(names)) //nolint:staticcheck // the generic sort adds 15 KB for each type
	var commands [][]string
	for _, name := range names {
		path := strings.TrimSuffix(value, "/") + "/" + name
		info, err := os.Stat(path) // through links, which is how a ConfigMap is mounted
		switch {
		case strings.HasPrefix(name, "."), err == nil && info.IsDir():
		case err == nil && info.Mode()&0o111 == 0:
			s.log.Warn(logging.ConfigWarning, "skipping "+path+", which is not executable", logging.Hint("run chmod +x on it if it is a hook"))
		default:
			commands = append(commands, []string{path})
		}
	}
	return commands, nil
}

func (s *supervisor) runCommands(commands [][]string, next func()) {
	if len(commands) == 0 {
		next()
		return
	}
	args, env, export := commands[0], s.hookEnv(), environ.NewExport()
	if export.Path != "" {
		env = env.With(environ.ExportVar, export.Path)
	}
	s.log.Info(logging.HookStarted, "running --pre-start ("+args[0]+")", logging.String("hook", "pre-start"))
	err := s.startForeground(reaper.Command{Args: args, Env: env}, func(pid int, status reaper.Status) {
		variables, err := export.Take()
		if s.state.Phase != lifecycle.Starting {
			s.serviceExited(pid, status)
			return
		}
		s.service = nil
		if status.Code() != 0 {
			s.ended = status
			s.failStart(errors.New("the pre-start hook "+args[0]+" "+forward.DescribeExit(status)), status.Code())
			return
		}
		if err != nil {
			err = fmt.Errorf("cannot read what %s wrote to $%s: %w", args[0], environ.ExportVar, err)
		}
		s.env = s.env.WithAll(variables)
		s.noteSet(variables)
		s.then(err, func() { s.runCommands(commands[1:], next) })
	})
	if err != nil {
		_, _ = export.Take()
		s.then(fmt.Errorf("--pre-start failed: %w", err), nil)
	}
}
