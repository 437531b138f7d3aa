package main

import (
	"errors"

	"github.com/drainit/drainit/internal/environ"
	"github.com/drainit/drainit/internal/hint"
	"github.com/drainit/drainit/internal/holds"
	"github.com/drainit/drainit/internal/program"
	"github.com/drainit/drainit/reaper"
)

// runHold becomes the command, so that no process stands between it and its
// parent, and the hold lasts exactly as long as it does.
func runHold(args []string, env environ.Env) int {
	line, err := parse(args, env, nil, false)
	switch {
	case err != nil:
	case line.answer(holdHelp, func() []group { return nil }):
		return 0
	case len(line.rest) == 0:
		err = hint.New("no command to run under the hold", "write drainit hold -- COMMAND")
	default:
		if err = holds.TakeForProcess(env); err == nil {
			err = reaper.Exec(reaper.Command{Args: line.rest, Env: env})
		}
	}
	if errors.Is(err, holds.ErrStopping) {
		return holds.Refused
	}
	return complain(err, program.ExitCode(err))
}
