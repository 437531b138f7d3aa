package e2e

import (
	"syscall"
	"testing"
	"time"

	"github.com/drainit/drainit/internal/procfs"
	"github.com/drainit/drainit/test/rig"
)

func TestExitByItself(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		flags  flags
		script string
		want   int
	}{
		"success":                    {nil, "exit 0", 0},
		"failure":                    {nil, "exit 42", 42},
		"a signal":                   {nil, "kill -USR2 $$", 140},
		"SIGKILL":                    {nil, "kill -KILL $$", 137},
		"-e":                         {flags{"-e", "3", "-e", "143"}, "exit 3", 0},
		"-e for another code":        {flags{"-e", "3"}, "exit 4", 4},
		"a helper is left":           {nil, "sleep 1000 & exit 7", 7},
		"an orphan fails":            {nil, "(exit 9 &); exit 0", 0},
		"nothing to interrupt":       {flags{"--fail-if-interrupted"}, "exit 0", 0},
		"tini's and dumb-init flags": {flags{"-s", "-c", "-g"}, "exit 5", 5},
	} {
		parallel(t, name, func(t *testing.T) {
			r := rig.Drain(t, with(c.flags, "sh", "-c", c.script)...)
			r.Exits(c.want)
			if c.want > 128 {
				rig.Equal(t, "severity", r.Event("shutdown_complete").Severity, "ERROR")
			} else if name != "an orphan fails" { // which may or may not be left behind
				rig.Equal(t, "stderr", r.Err.String(), "")
			}
		})
	}
}

func TestExitKeepsItsOwnCodeWhenAHelperMustBeKilled(t *testing.T) {
	t.Parallel()
	r := rig.Drain(t, "-t", "200ms", "sh", "-c", "trap '' TERM; while :; do :; done & exit 7")
	r.Exits(7)
	r.Event("kill_sent")
}

func TestExitAfterAStop(t *testing.T) {
	t.Parallel()
	const worker = "puppet worker -drain 50ms"
	for name, c := range map[string]struct {
		flags  flags
		script string
		want   int
	}{
		"clean":                   {nil, "exec " + worker, 0},
		"the worker fails":        {nil, "exec " + worker + " -exit 3", 3},
		"it fails behind a shell": {nil, worker + " -exit 3; echo done", 3},
		"a helper dies first":     {nil, "sleep 1000 & " + worker + " -exit 3; :", 3},
		"-e 143":                  {flags{"-e", "143"}, worker + "; :", 0},
		"-e 143 hides no failure": {flags{"-e", "143"}, worker + " -exit 3; :", 3},
		"interrupted":             {flags{"--fail-if-interrupted"}, "exec " + worker, 143},
		"interrupted and failed":  {flags{"--fail-if-interrupted"}, "exec " + worker + " -exit 3", 3},
	} {
		parallel(t, name, func(t *testing.T) {
			r := rig.Drain(t, with(c.flags, "sh", "-c", c.script)...)
			r.Out.Await("worker ready")
			r.Stops(c.want)
			r.Out.Has("worker done")
		})
	}
}

func TestExitOfTheServiceStopsWhatItLeftGracefully(t *testing.T) {
	t.Parallel()
	r := rig.Drain(t, "sh", "-c", "puppet worker -drain 100ms -exit 9 & read go; exit 4")
	r.Out.Await("worker ready")
	r.Tell("")
	r.Exits(4)
	r.Out.Has("worker got TERM", "worker done")
}

func TestExitEndsTheDrainDelay(t *testing.T) {
	t.Parallel()
	r := obeying(t, rig.Spec{Args: flags{"--drain-delay", "1h"}})
	r.Signal(syscall.SIGTERM)
	r.Event("shutdown_requested")
	r.Tell("exit 6")
	r.Exits(6)
}

func TestExitInTimeIsNoTimeoutWhenDrainitRunsLate(t *testing.T) {
	t.Parallel()
	r := listener(t, flags{"-t", "2s"}, "USR2")
	service := descendants(t, r)[0]
	r.Signal(syscall.SIGTERM)
	r.Out.Await("got TERM")
	r.Signal(syscall.SIGSTOP)
	rig.Must(t, syscall.Kill(service.PID, syscall.SIGUSR2))
	rig.Eventually(t, "the service to exit", func() bool { return !procfs.Alive(service.ID) })
	time.Sleep(2 * time.Second) // the pause is what is being tested
	r.Signal(syscall.SIGCONT)
	r.Exits(0)
}

func TestExitOfAKilledDrainitTakesTheServiceAlong(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Spec{NotPID1: true, Args: stubborn})
	r.Out.Await("ready")
	r.Signal(syscall.SIGKILL)
	r.Exits(-9) // which waits for the service to close its stderr
}

func TestExitOfAKilledWorkerIsNeverZero(t *testing.T) {
	t.Parallel()
	for name, more := range map[string]flags{
		"alone":         nil,
		"a hook":        {"--pre-stop", "true"},
		"an exec check": quickChecks(rig.Port(), "--live-check", "exec:sleep 1000"),
	} {
		parallel(t, name, func(t *testing.T) {
			r := rig.Drain(t, with(append(more, "-e", "143"), "sh", "-c", "puppet worker -drain 1h; :")...)
			r.Out.Await("worker ready")
			r.Signal(syscall.SIGTERM)
			r.Out.Await("worker got")
			rig.Must(t, syscall.Kill(awaitProcess(t, r, "puppet").PID, syscall.SIGKILL))
			r.Exits(137)
		})
	}
}

func TestExitOf75IsAFailureUnderHolds(t *testing.T) {
	t.Parallel()
	r := rig.Drain(t, "--holds", "-e", "143", "sh", "-c", "puppet worker -drain 10ms -exit 75; :")
	r.Out.Await("worker ready")
	r.Stops(75)
}

func TestExitOfAWrapperDuringPreStopHidesNoKill(t *testing.T) {
	t.Parallel()
	r := rig.Drain(t, "-t", "2s", "--pre-stop", `sh -c 'kill -USR2 $DRAINIT_SERVICE_PID; while kill -0 $DRAINIT_SERVICE_PID; do :; done'`,
		"sh", "-c", "trap 'exit 0' USR2; puppet worker -drain 1h & wait")
	r.Out.Await("worker ready")
	r.Stops(137)
}

func TestExitOfAServiceThatProcHides(t *testing.T) {
	t.Parallel()
	rig.NeedRoot(t)
	for script, want := range map[string]int{"exec $0": 0, "$0; :": 143} {
		r := rig.Start(t, rig.Spec{Setup: rig.Setup{Proc: rig.HiddenProc, User: 1234}, Dir: "/",
			Args: flags{"sh", "-c", script, "puppet worker -undumpable -drain 10ms"}})
		r.Out.Await("worker ready")
		r.Stops(want)
		r.Out.Has("worker done")
	}
}

func TestExitCodeIsTheServicesOwn(t *testing.T) {
	t.Parallel()
	const worker = "puppet worker -drain 50ms"
	for name, script := range map[string]string{
		// ssh-agent does this.
		"a daemon exits 2":          "(puppet worker -name agent -listen socket -drain 1ms -exit 2 &); exec " + worker,
		"the worker's helper fails": "puppet worker -name helper -drain 1ms -exit 2 -listen socket & exec " + worker,
	} {
		for kernel, setup := range map[string]rig.Setup{"this kernel": {}, "an old kernel": {NoPidfd: true}} {
			parallel(t, name+"/"+kernel, func(t *testing.T) {
				complete := stopWorker(t, rig.Spec{Setup: setup}, script, 0)
				rig.Equal(t, "outcome", complete.Outcome+" "+complete.Severity, "clean INFO")
			})
		}
	}
}
