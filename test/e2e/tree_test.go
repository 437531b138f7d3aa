package e2e

import (
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/drainit/drainit/internal/sigset"
	"github.com/drainit/drainit/test/rig"
	"github.com/drainit/drainit/test/trees"
)

func TestTreeCases(t *testing.T) {
	t.Parallel()
	rig.Need(t, "bash")
	for _, c := range trees.Cases {
		parallel(t, "PID 1/"+c.Name, func(t *testing.T) { c.Check(t, rig.Spec{}) })
		parallel(t, "subreaper/"+c.Name, func(t *testing.T) { c.Check(t, rig.Spec{NotPID1: true}) })
	}
}

func TestTreeHarderCases(t *testing.T) {
	t.Parallel()
	rig.Need(t, "bash")
	for _, c := range []trees.Case{
		{Name: "a stopped worker behind a forwarding trap", Frozen: true,
			Command: flags{"bash", "-c", `trap 'kill $!; wait $!; exit' TERM; puppet worker -freeze & wait`}},
		{Name: "a job subprocess behind a shell", Exit: 143, Command: flags{"sh", "-c", "puppet worker -job; :"}},
		{Name: "a worker that was orphaned long ago", Exit: 143, Command: flags{"sh", "-c", "(puppet worker &); exec sleep 1000"}},
		{Name: "a longer pipeline", Exit: 143, Log: "log", Command: flags{"sh", "-c", "puppet worker | cat | tee log"}},
		{Name: "process substitution", Exit: 143, Log: "log", Command: flags{"bash", "-c", "exec > >(tee log); puppet worker; :"}},
		{Name: "a FIFO", Exit: 143, Log: "log", Command: flags{"sh", "-c", "mkfifo f; tee log < f & puppet worker > f; :"}},
		{Name: "a pipeline under trap '' TERM", Log: "log", Command: flags{"bash", "-c", "trap '' TERM; puppet worker | tee log"}},
		{Name: "a worker that reads a pipe", Exit: 143, Command: flags{"sh", "-c", "sleep 1000 | puppet worker"}},
		{Name: "two processes that read each other", Exit: 143,
			Command: flags{"sh", "-c", "mkfifo a b; puppet worker 4<> b 0<> a & cat 0<> b 1<> a; :"}},
		{Name: "a wrapper that signals its whole group", Command: flags{"bash", "-c", `trap 'trap "" TERM; kill 0; exit 0' TERM; puppet worker & wait`}},
	} {
		parallel(t, c.Name, func(t *testing.T) { c.Check(t, rig.Spec{}) })
	}
}

// Fly.io and Nomad stop with SIGINT, which a waiting shell outlives and a
// background job ignores.
func TestTreeStoppedWithINT(t *testing.T) {
	t.Parallel()
	for name, command := range map[string][]string{
		"sh":         {"sh", "-c", "puppet worker; :"},
		"bash":       {rig.Need(t, "bash"), "-c", "puppet worker; :"},
		"background": {"sh", "-c", "sleep 1000 & puppet worker & wait"},
	} {
		parallel(t, name, func(t *testing.T) {
			r := rig.Drain(t, with(nil, command...)...)
			r.Out.Await("worker ready")
			r.Signal(syscall.SIGINT)
			r.Wait()
			r.Out.Has("worker got INT", "worker done")
		})
	}
}

func TestTreeWithLesserKernels(t *testing.T) {
	t.Parallel()
	notFor(t, "arm64")
	for name, spec := range map[string]rig.Spec{
		"no proc":                  {Setup: rig.Setup{Proc: rig.NoProc}},
		"foreign proc":             {Setup: rig.Setup{Proc: rig.ForeignProc}},
		"no proc, not PID 1":       {Setup: rig.Setup{Proc: rig.NoProc}, NotPID1: true},
		"no subreaper":             {Setup: rig.Setup{NoSubreaper: true}, NotPID1: true},
		"no subreaper and no proc": {Setup: rig.Setup{NoSubreaper: true, Proc: rig.NoProc}, NotPID1: true},
	} {
		for _, c := range trees.Cases {
			// These are the limits that docs/shutdown.md states for a missing /proc.
			needsProc := c.Log != "" || strings.Contains(c.Name, "trap ''") || strings.Contains(c.Name, "own session") && spec.NotPID1
			if spec.Proc == "" || !needsProc {
				parallel(t, name+"/"+c.Name, func(t *testing.T) { c.Check(t, spec) })
			}
		}
	}
}

func TestTreeTrapOnForegroundWorker(t *testing.T) {
	t.Parallel()
	script := flags{rig.Need(t, "bash"), "-c", "trap 'echo trapped' TERM; puppet worker; exit $?"}
	parallel(t, "is diagnosed", func(t *testing.T) {
		r := rig.Drain(t, with(nil, script...)...)
		r.Out.Await("worker ready")
		r.Signal(syscall.SIGTERM)
		e := r.Event("still_waiting")
		rig.Equal(t, "cause", e.Processes[0].Cause, "shell_trap")
		rig.InOrder(t, e.Hint, "--group")
		r.Out.Lacks("worker got")
	})
	parallel(t, "drains with --group", func(t *testing.T) {
		trees.Case{Command: script}.Check(t, rig.Spec{Args: flags{"--group"}})
	})
}

func TestTreeStubbornServiceIsKilledAndExplained(t *testing.T) {
	t.Parallel()
	for _, notPID1 := range []bool{false, true} {
		r := rig.Start(t, rig.Spec{NotPID1: notPID1, Args: with(flags{"-t", "2.5"}, stubborn...)})
		r.Out.Await("ready")
		awaitProcess(t, r, "sleep")
		r.Stops(137)
		var names []string
		for _, e := range r.Events("") {
			names = append(names, e.Event)
		}
		names = slices.DeleteFunc(names, func(name string) bool { return name == "still_waiting" }) // a stall can skip it
		rig.Equal(t, "events", strings.Join(names, " "), "shutdown_requested stop_signal_sent kill_sent shutdown_complete")
		kill := r.Event("kill_sent")
		if kill.Elapsed < 2500 || kill.Severity != "WARNING" || kill.Processes[0].Cause != "ignores_signal" {
			t.Fatalf("kill_sent is %+v", kill)
		}
		rig.InOrder(t, kill.Hint, "--stop-signal")
		rig.Equal(t, "logged code", r.Event("shutdown_complete").ExitCode, 137)
	}
}

func TestTreeBlockedSignalIsExplained(t *testing.T) {
	t.Parallel()
	notFor(t, withoutEntry...)
	r := rig.Start(t, rig.Spec{Setup: rig.Setup{Blocked: sigset.Of(syscall.SIGTERM)}, Args: flags{"sleep", "1000"}})
	awaitProcess(t, r, "sleep")
	r.Signal(syscall.SIGTERM)
	rig.Equal(t, "cause", r.Event("still_waiting").Processes[0].Cause, "blocks_signal")
}

func TestTreeLeavesStrangersAlone(t *testing.T) {
	t.Parallel()
	notFor(t, "arm64")
	// The bystander shares drainit's parent, process group and session.
	r := rig.Start(t, rig.Spec{Program: "sh", Args: flags{"-c", `puppet signals USR2 &
		read go; drainit --group -t 0.3 -- sh -c 'trap "" TERM; sleep 1000 & kill $PPID; wait'
		echo "drainit gave $?"; kill -USR2 $!; wait`}})
	r.Out.Await("listening")
	r.Tell("")
	r.Exits(0)
	rig.Equal(t, "output", r.Out.String(), "listening\ndrainit gave 137\ngot USR2.\n")
}
