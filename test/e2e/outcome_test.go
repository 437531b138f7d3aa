package e2e

import (
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/drainit/drainit/test/rig"
	"github.com/drainit/drainit/test/trees"
)

// programsNamed returns the entries of shutdown_complete for one name.
func programsNamed(complete rig.Event, name string) []rig.Program {
	return slices.DeleteFunc(slices.Clone(complete.Programs), func(p rig.Program) bool { return p.Process != name })
}

// theWorker returns the only worker's entry.
func theWorker(t *testing.T, complete rig.Event) rig.Program {
	t.Helper()
	workers := programsNamed(complete, "puppet")
	if len(workers) != 1 || workers[0].PID <= 0 {
		t.Fatalf("want one puppet among the programs: %+v", complete)
	}
	return workers[0]
}

func TestOutcomeSaysHowTheWorkerEnded(t *testing.T) {
	t.Parallel()
	// The exit codes are for a worker that is the service or below a launcher, and for one below a script.
	for name, end := range map[string]struct {
		flags, outcome, signal string
		exit, scriptExit       int
	}{
		"it exits 0":       {"", "clean", "", 0, 143},
		"it fails":         {"-exit 3", "failed", "", 3, 3},
		"it fails with 75": {"-exit 75", "failed", "", 75, 75},
		"it crashes":       {"-dies-of SEGV", "failed", "SIGSEGV", 139, 139},
		"it is killed":     {"-dies-of KILL", "killed", "SIGKILL", 137, 137},
		// This is the usual way for a handler to end.
		"it cleans up and raises the signal": {"-dies-of TERM", "clean", "SIGTERM", 143, 143},
	} {
		for wrapper, c := range map[string]trees.Case{
			"directly":   {Script: "exec W " + end.flags, Exit: end.exit},
			"sh -c":      {Command: flags{"SH", "-c", "W " + end.flags}, Exit: end.exit},
			"a script":   {Script: "sleep 1000 &\nW " + end.flags + rest, Exit: end.scriptExit},
			"a pipeline": {Script: "W " + end.flags + " | cat" + rest, Exit: end.scriptExit},
		} {
			c.Name, c.Outcome = name+"/"+wrapper, end.outcome
			underEachShell(t, c, func(t *testing.T, c trees.Case) {
				complete := c.Check(t, rig.Spec{}).Complete()
				rig.Equal(t, "logged code", complete.ExitCode, c.Exit)
				worker := theWorker(t, complete)
				rig.Equal(t, "the worker's outcome", worker.Outcome, end.outcome)
				if rig.Equal(t, "its signal", worker.Signal, end.signal); end.signal == "" {
					rig.Equal(t, "its code", worker.ExitCode, end.exit)
				}
			})
		}
	}
}

func TestOutcomeIsCutWhereTheSignalWasNotActedOn(t *testing.T) {
	t.Parallel()
	cut := fates{"worker": trees.Cut}
	checkUnderEachShell(t,
		trees.Case{Name: "no handler", Script: "exec " + plainJob, Workers: cut},
		trees.Case{Name: "only the runtime's handler", Script: "exec " + runtimeJob, Workers: cut},
		trees.Case{Name: "the same below a script", Script: runtimeJob + rest, Workers: cut},
		trees.Case{Name: "beside a worker that drains", Script: runtimeJob + "-name other &\nW" + rest, Workers: fates{"other": trees.Cut}},
	)
}

func TestOutcomeIsTheWorstAndNamesParents(t *testing.T) {
	t.Parallel()
	c := trees.Case{Script: "./good.sh &\n./bad.sh &\nwait" + rest, Exit: 3, Outcome: "failed",
		Files: map[string]string{"good.sh": "#!SH\nW1 -drain 1.5s" + rest, "bad.sh": "#!SH\nW2 -exit 3" + rest}}
	underEachShell(t, c, func(t *testing.T, c trees.Case) {
		outcomes := map[string]string{}
		for _, p := range programsNamed(c.Check(t, rig.Spec{}).Complete(), "puppet") {
			outcomes[p.Parent] = p.Outcome
		}
		rig.Equal(t, "below good.sh", outcomes["good.sh"], "clean")
		rig.Equal(t, "below bad.sh", outcomes["bad.sh"], "failed")
	})
}

func TestOutcomeExplainsTheCodeOfAScriptThatWasEnded(t *testing.T) {
	t.Parallel()
	underEachShell(t, trees.Case{Script: "W" + rest, Exit: 143}, func(t *testing.T, c trees.Case) {
		complete := c.Check(t, rig.Spec{}).Complete()
		rig.InOrder(t, complete.Message+complete.Hint, "script")
	})
}

func TestOutcomeSaysWhoKilled(t *testing.T) {
	t.Parallel()
	killer := func(t *testing.T, args ...string) string {
		r := rig.Drain(t, args...)
		r.Out.Await("worker ready")
		r.Stops(137)
		complete := r.Event("shutdown_complete")
		rig.Equal(t, "outcome", complete.Outcome+" "+complete.Severity, "killed ERROR")
		for _, p := range complete.Programs {
			if p.Outcome == "killed" {
				return p.KilledBy
			}
		}
		return ""
	}
	parallel(t, "drainit", func(t *testing.T) {
		rig.Equal(t, "killed by", killer(t, "-t", "1s", "sh", "-c", "puppet worker -drain 1h; :"), "drainit")
	})
	parallel(t, "a wrapper", func(t *testing.T) {
		if by := killer(t, "puppet", "parent", "-kill-after", "1s", "puppet", "worker", "-drain", "1h"); by == "" || by == "drainit" || by == "kernel" {
			t.Fatalf("killed by %q, want the wrapper", by)
		}
	})
}

func TestOutcomeOfASlowCleanStop(t *testing.T) {
	t.Parallel()
	c, _ := trees.Case{Script: "W -drain 7s" + rest, Exit: 143}.With("/bin/sh", trees.Counts)
	// Check allows nothing above INFO before the last call.
	parallel(t, "is quiet in the first half of the window", func(t *testing.T) { c.Check(t, rig.Spec{}) })
	parallel(t, "warns in the second", func(t *testing.T) {
		slower, _ := trees.Case{Script: "W -drain 9s" + rest}.With("/bin/sh", trees.Counts)
		result, err := slower.Run(rig.Spec{}, rig.Patience)
		rig.Must(t, err)
		rig.InOrder(t, result.Log, "WARNING", `"outcome":"clean"`)
	})
}

func TestOutcomeOfACrashWithNoStopIsLogged(t *testing.T) {
	t.Parallel()
	for name, sig := range map[string]syscall.Signal{"SEGV": syscall.SIGSEGV, "ABRT": syscall.SIGABRT, "KILL": syscall.SIGKILL} {
		parallel(t, name, func(t *testing.T) {
			r := rig.Drain(t, "sh", "-c", "ulimit -c 0; kill -"+name+" $$")
			r.Exits(128 + int(sig))
			logged := func(e rig.Event) bool { return e.Severity == "ERROR" && strings.Contains(e.Message, "SIG"+name) }
			rig.Equal(t, "an error names the signal", slices.ContainsFunc(r.Events(""), logged), true)
		})
	}
}

func hints(log string) (text string) {
	for _, e := range rig.ParseEvents(log, "") {
		text += e.Hint + "\n"
	}
	return text
}

// --group would kill the job that the trap is there to protect.
func TestOutcomeHintsSpareAProtectedJob(t *testing.T) {
	t.Parallel()
	c := trees.Case{Script: stopFlag + "sleep 3\n" + `while [ -z "$stop" ]; do ` + runtimeJob + "-lasts 7s; done", Workers: finishes, Young: true, Pace: trees.InWindow}
	underEachShell(t, c, func(t *testing.T, c trees.Case) {
		if text := hints(c.Check(t, rig.Spec{}).Log); strings.Contains(text, "--group") {
			t.Fatalf("an unsafe hint:\n%s", text)
		}
	})
}

func TestOutcomeHintsFitCloudRun(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Spec{Env: flags{"K_SERVICE=test"}, Args: flags{"puppet", "worker", "-drain", "1h"}})
	r.Out.Await("worker ready")
	r.Stops(137)
	text := hints(r.Err.String())
	if moreTime := regexp.MustCompile(`(?i)\b(raise|increase|lengthen|a longer) [^.;]*(grace|timeout)`); moreTime.MatchString(text) || strings.TrimSpace(text) == "" {
		t.Fatalf("want a hint that does not ask for more time than Cloud Run gives:\n%s", text)
	}
}
