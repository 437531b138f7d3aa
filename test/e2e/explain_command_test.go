package e2e

import (
	"syscall"
	"testing"

	"github.com/drainit/drainit/test/forecast"
	"github.com/drainit/drainit/test/rig"
)

// tryCommand runs drainit explain below a shell, which then stays, as a user's does.
func tryCommand(t *testing.T, args ...string) *rig.Run {
	t.Helper()
	return rig.Start(t, rig.Spec{Program: "sh", Args: append(flags{"-c", `drainit explain "$@"; echo "explain gave $?" >&2; read line`, "sh"}, args...)})
}

func endsAndLeavesNothing(t *testing.T, r *rig.Run, code string) {
	t.Helper()
	r.Err.Await("explain gave")
	r.Err.Has("explain gave " + code + "\n")
	rig.Eventually(t, "every process to end", func() bool { return len(descendants(t, r)) == 0 })
	r.Tell("")
	r.Exits(0)
}

func TestExplainCommandStopsItGracefully(t *testing.T) {
	explainTest(t)
	r := tryCommand(t, "--json", "-t", "1m", "--", "sh", "-c", "(sleep 1000 &); puppet worker -drain 300ms; echo rest")
	endsAndLeavesNothing(t, r, "0")
	r.Err.Has("worker ready", "worker got TERM", "worker done")
	r.Err.Lacks("rest")
	rig.InOrder(t, outline(forecast.Parse(t, r.Out.String())), "grace 60000 timeout 60000; sh SIGTERM after_others; puppet SIGTERM at_once; sleep SIGTERM after_others")
}

func TestExplainCommandKillsWhatOutlastsTheGracePeriod(t *testing.T) {
	explainTest(t)
	r := rig.Start(t, rig.Spec{Program: "sh", Env: flags{"NOMAD_ALLOC_ID=1"},
		Args: flags{"-c", `drainit explain -- puppet worker -handler ignores; echo "explain gave $?" >&2; read line`}})
	endsAndLeavesNothing(t, r, "0")
	r.Out.Has("Likely to lose work", "ignores its stop signal", "--stop-signal")
}

func TestExplainCommandSaysWhatChangesWithAge(t *testing.T) {
	explainTest(t)
	r := tryCommand(t, "-t", "1h", "--", "sh", "-c", "sleep 2; puppet worker -handler absent; exit")
	r.Err.Await("stopping the command")
	r.Out.Await("fix: ")
	r.Out.Has("program: SIGTERM 30m", "this changes with age", "Likely to lose work", "is cut if it is still running half-way")
	// Ctrl-C does not wait for the stop.
	rig.Must(t, syscall.Kill(awaitProcess(t, r, "drainit").PID, syscall.SIGINT))
	endsAndLeavesNothing(t, r, "0")
}

func TestExplainCommandStopsIfExplainIsKilled(t *testing.T) {
	explainTest(t)
	r := tryCommand(t, "--pre-start", "sleep 1000", "--", "true")
	awaitProcess(t, r, "sleep")
	rig.Must(t, syscall.Kill(awaitProcess(t, r, "drainit").PID, syscall.SIGKILL))
	endsAndLeavesNothing(t, r, "137")
}

func TestExplainCommandIsInterrupted(t *testing.T) {
	explainTest(t)
	r := tryCommand(t, "--pre-start", "sleep 1000", "--", "true")
	awaitProcess(t, r, "sleep")
	rig.Must(t, syscall.Kill(awaitProcess(t, r, "drainit").PID, syscall.SIGINT))
	endsAndLeavesNothing(t, r, "125")
	r.Err.Has("interrupted")
	rig.Equal(t, "stdout", r.Out.String(), "")
}

func TestExplainCommandThatDoesNotRun(t *testing.T) {
	explainTest(t)
	for command, want := range map[string]flags{"no-such-program": {"no-such-program", "not found", "code 127"}, "true": {"code 0", "runs until it is stopped"}} {
		r := tryCommand(t, "--", command)
		endsAndLeavesNothing(t, r, "125")
		r.Err.Has(want...)
		rig.Equal(t, "stdout", r.Out.String(), "")
	}
}
