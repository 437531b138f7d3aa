package supervisor

import (
	"fmt"
	"os"
	"strings"

	"github.com/drainit/drainit/forward"
	"github.com/drainit/drainit/internal/environ"
	"github.com/drainit/drainit/internal/exit"
	"github.com/drainit/drainit/internal/logging"
	"github.com/drainit/drainit/internal/program"
	"github.com/drainit/drainit/reaper"
)

// hookError is a start-up hook's failure, whose code becomes drainit's.
type hookError struct {
	exit.Status
	name string
}

func (e hookError) Error() string {
	return "the pre-start hook " + e.name + " " + forward.DescribeExit(e.Status)
}

// runPreStart runs the --pre-start values in order. A directory is listed when
// its turn comes, so an earlier hook may fill it.
func (s *startup) runPreStart(done func(error)) {
	var steps []startStep
	for i, value := range s.config.PreStart {
		var commands [][]string
		var skipped []string
		steps = append(steps, func(done func(error)) {
			s.doing = fmt.Sprintf("starting: running pre-start hook %d of %d", i+1, len(s.config.PreStart))
			s.offload(func() (err error) {
				commands, skipped, err = listHooks(value)
				return err
			}, done)
		}, func(done func(error)) {
			for _, path := range skipped {
				s.log.Warn(logging.ConfigWarning, "skipping "+path+", which is not executable", logging.Hint("run chmod +x on it if it is a hook"))
			}
			var hooks []startStep
			for _, args := range commands {
				hooks = append(hooks, func(done func(error)) { s.runHook(args, done) })
			}
			s.run(hooks, done)
		})
	}
	s.run(steps, done)
}

// listHooks returns the commands of a directory, or the one that value is.
func listHooks(value string) (commands [][]string, skipped []string, err error) {
	if info, err := os.Stat(value); err != nil || !info.IsDir() {
		words, err := program.Split(value)
		return [][]string{words}, nil, err
	}
	entries, err := os.ReadDir(value)
	if err != nil {
		return nil, nil, fmt.Errorf("cannot list the pre-start hooks in %s: %w", value, err)
	}
	for _, entry := range entries {
		path := strings.TrimSuffix(value, "/") + "/" + entry.Name()
		info, err := os.Stat(path) // through links, which is how a ConfigMap is mounted
		switch {
		case strings.HasPrefix(entry.Name(), "."), err == nil && info.IsDir():
		case err == nil && info.Mode()&0o111 == 0:
			skipped = append(skipped, path)
		default:
			commands = append(commands, []string{path})
		}
	}
	return commands, skipped, nil
}

func (s *startup) runHook(args []string, done func(error)) {
	env, export := s.hookEnv(), environ.NewExport()
	if export.Path != "" {
		env = env.With(environ.ExportVar, export.Path)
	}
	s.log.Info(logging.HookStarted, "running --pre-start ("+args[0]+")", logging.String("hook", "pre-start"))
	s.startForeground(reaper.Command{Args: args, Env: env, Role: reaper.StartHook}, reaper.Stdio{}, reaper.Events{
		Failed: func(err error) {
			_, _ = export.Take()
			done(fmt.Errorf("--pre-start failed: %w", err))
		},
		Exited: func(e reaper.Exit) {
			variables, err := export.Take()
			s.env = s.env.WithAll(variables)
			s.noteSet(variables)
			if e.Code() != 0 {
				err = hookError{e.Status, args[0]}
			} else if err != nil {
				err = fmt.Errorf("cannot read what %s wrote to $%s: %w", args[0], environ.ExportVar, err)
			}
			done(err)
		},
	})
}
