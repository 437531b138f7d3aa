package e2e

import (
	"errors"
	"os/exec"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/drainit/drainit/test/rig"
)

// TestUsage runs testdata/*.txtar. "exits N COMMAND..." checks the exact code.
func TestUsage(t *testing.T) {
	t.Parallel()
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			env.Vars = append(env.Vars, rig.SearchPath())
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": func(ts *testscript.TestScript, _ bool, args []string) {
				code := 0
				if failed, is := errors.AsType[*exec.ExitError](ts.Exec(args[1], args[2:]...)); is {
					code = failed.ExitCode()
				}
				if strconv.Itoa(code) != args[0] {
					ts.Fatalf("exit code %d, want %s", code, args[0])
				}
			},
		},
	})
}

func TestUsageErrorsQuoteNoPassword(t *testing.T) {
	t.Parallel()
	for _, args := range []flags{
		{"--setup", "PGPASSWORD=hunter2 psql", "true"}, {"--pre-stop", "mysql -phunter2 < x.sql", "true"}, {"--secret", "P=hunter2", "true"}, {"--", "PASS=hunter2", "true"},
	} {
		r := rig.Drain(t, args...)
		if r.Wait() < 125 {
			t.Fatalf("%q was accepted", args)
		}
		r.Err.Lacks("hunter2")
	}
}
