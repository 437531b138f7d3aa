package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/drainit/drainit/test/rig"
)

type drillReport struct {
	Passed   bool
	Seed     int
	Findings []struct{ Code, Fix string }
	Runs     []struct {
		StopAfter int `json:"stop_after_ms"`
		ExitCode  int `json:"exit_code"`
	}
}

func drill(t *testing.T, dir string, code int, args ...string) (report drillReport) {
	t.Helper()
	r := rig.Start(t, rig.Spec{Dir: dir, Args: append(flags{"drill", "--json"}, args...)})
	r.Exits(code)
	rig.Must(t, json.Unmarshal([]byte(r.Out.String()), &report))
	rig.Equal(t, "passed", report.Passed, code == 0)
	return report
}

func TestDrillTimeline(t *testing.T) {
	t.Parallel()
	r := rig.Drain(t, "drill", "--window", "1m", "--after-line", "worker ready", "--expect", "got TERM", "--expect", "done", "--verify", "true",
		"--", "sh", "-c", "puppet worker -drain 200ms; :")
	r.Exits(0)
	r.Out.Has("| worker ready", "+0.000s  stop requested with SIGTERM", "not ready", "sent SIGTERM to sh", "sent SIGTERM to puppet",
		"worker done   <- expected", "exited with code 0", "--verify exited with code 0", "PASS: 1 of 1", "of the 1m0s window")
}

func TestDrillFindings(t *testing.T) {
	t.Parallel()
	const worker = "exec puppet worker -drain 10ms"
	for name, c := range map[string]struct {
		flags  flags
		script string
		code   int
		want   string
	}{
		"no handler":         {flags{"--expect", "saved"}, "echo ready; exec sleep 1000", 1, "expected_missing no_handler"},
		"nothing is checked": {nil, "echo ready; exec sleep 1000", 0, "no_handler"},
		"ignored":            {flags{"--window", "300ms", "-t", "100ms"}, "trap '' TERM; echo ready; exec sleep 1000", 1, "signal_ignored"},
		"a trap":             {flags{"-t", "300ms"}, "trap : TERM; puppet worker; :", 1, "shell_in_the_way"},
		"a script's end":     {flags{"--expect", "saved"}, "puppet worker -drain 10ms; echo saved", 1, "expected_missing shell_in_the_way"},
		"too slow":           {flags{"--window", "300ms"}, "exec puppet worker -drain 1h", 1, "too_slow"},
		"past the window":    {flags{"--window", "300ms", "-t", "none"}, "exec puppet worker -drain 1h", 1, "too_slow"},
		"out of order":       {flags{"--expect", "done", "--expect", "got"}, worker, 1, "expected_missing"},
		"before the request": {flags{"--expect", "ready"}, worker, 1, "expected_missing"},
		"forbidden":          {flags{"--forbid", "done", "--forbid", "ready"}, worker, 1, "forbidden_seen"},
		"verify":             {flags{"--verify", "false"}, worker, 1, "verify_failed"},
		"a failure's code":   {nil, worker + " -exit 3", 0, "exit_code"},
		"exits early":        {nil, "true", 1, "exited_early"},
		"never begins":       {flags{"--start-timeout", "200ms"}, "exec sleep 1000", 1, "never_began"},
	} {
		parallel(t, name, func(t *testing.T) {
			var codes []string
			for _, f := range drill(t, "", c.code, with(append(flags{"--after-line", "ready"}, c.flags...), "sh", "-c", c.script)...).Findings {
				codes = append(codes, f.Code)
				rig.Equal(t, f.Code+" has a fix", f.Fix != "", true)
			}
			rig.Equal(t, "findings", strings.Join(codes, " "), c.want)
		})
	}
}

func TestDrillSeedChoosesTheMoments(t *testing.T) {
	t.Parallel()
	moments := func(seed string) string {
		return fmt.Sprint(drill(t, "", 0, "--after", "50ms", "--runs", "5", "--seed", seed, "sleep", "1000").Runs)
	}
	first := moments("1")
	rig.Equal(t, "the same seed", moments("1"), first)
	rig.Equal(t, "another seed differs", moments("2") != first, true)
}

func TestDrillKillLeavesNothingAndVerifiesEachRun(t *testing.T) {
	t.Parallel()
	dir := rig.Dir(t)
	// Each process holds the lock, so --verify gets it only if all are dead.
	rig.Need(t, "flock")
	report := drill(t, dir, 0, "--kill", "--runs", "3", "--after-line", "unit", "--verify", "flock -n lock sh -c 'echo run >> runs'", "--",
		"flock", "lock", "sh", "-c", "trap 'echo signalled >> runs' TERM; setsid sleep 1000 & while :; do echo unit; sleep 0.1; done")
	rig.Equal(t, "runs", rig.ReadFile(t, dir+"/runs"), "run\nrun\nrun\n")
	rig.Equal(t, "exit code", report.Runs[2].ExitCode, 137)
}

func TestDrillOfAMissingCommandIsBadUsage(t *testing.T) {
	t.Parallel()
	r := rig.Drain(t, "drill", "--", "/missing")
	r.Exits(125)
	r.Err.Has("cannot run /missing")
}
