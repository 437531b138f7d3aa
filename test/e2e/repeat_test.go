package e2e

import (
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/drainit/drainit/test/rig"
)

// oneJob does a job for each line of its input, which is the job's exit code.
var oneJob = []string{"sh", "-c", `trap 'echo signalled' TERM; echo begin; read code; echo end; exit $code`}

func TestRepeatEndsWithTheFirstFailure(t *testing.T) {
	t.Parallel()
	r := rig.Drain(t, with(flags{"--repeat"}, oneJob...)...)
	r.Tell("0\n0\n7\n0")
	r.Exits(7)
	rig.Equal(t, "jobs", r.Out.String(), strings.Repeat("begin\nend\n", 3))

	r = rig.Drain(t, with(flags{"--repeat", "-e", "3"}, oneJob...)...)
	r.Tell("3\n7")
	r.Exits(7)

	rig.Drain(t, "--repeat", "sh", "-c", "kill -SEGV $$").Exits(128 + int(syscall.SIGSEGV))
}

func TestRepeatFinishesTheRunInHand(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		spec rig.Spec
		ends string
		code int
	}{
		"as PID 1":      {rig.Spec{}, "0", 0},
		"not PID 1":     {rig.Spec{NotPID1: true}, "0", 0},
		"with no /proc": {rig.Spec{Setup: rig.Setup{Proc: rig.NoProc}}, "0", 0},
		"which fails":   {rig.Spec{}, "3", 3},
		"in a job":      {rig.Spec{Env: flags{"CLOUD_RUN_JOB=j"}}, "0", 143},
	} {
		parallel(t, name, func(t *testing.T) {
			c.spec.Args = with(flags{"--repeat"}, oneJob...)
			r := rig.Start(t, c.spec)
			r.Tell("0")
			r.Out.AwaitCount("begin", 2)
			r.Signal(syscall.SIGTERM)
			r.Event("still_waiting")
			r.Tell(c.ends + "\n0")
			r.Exits(c.code)
			rig.Equal(t, "jobs", r.Out.String(), strings.Repeat("begin\nend\n", 2))
		})
	}
}

// Half-way through the grace period a stop signals what it has so far left alone.
func TestRepeatLeavesTheRunAloneUntilTheTimeout(t *testing.T) {
	t.Parallel()
	r := rig.Drain(t, "--repeat", "-t", "1s", "sh", "-c", "puppet signals; echo survived")
	r.Out.Await("listening")
	r.Stops(137)
	r.Out.Lacks("got", "survived")
}

func TestRepeatStartsNoRunDuringTheDrainDelay(t *testing.T) {
	t.Parallel()
	r := rig.Drain(t, with(flags{"--repeat", "--drain-delay", "1h"}, oneJob...)...)
	r.Out.Await("begin")
	requestStop(r)
	r.Tell("0\n0")
	r.Exits(0)
	rig.Equal(t, "jobs", r.Out.Count("begin"), 1)
}

// A busy machine can only make the runs slower, so this cannot fail by chance.
func TestRepeatDoesNotSpin(t *testing.T) {
	t.Parallel()
	const runs = 12
	began := time.Now()
	r := rig.Drain(t, "--repeat", "echo", "idle")
	r.Out.AwaitCount("idle", runs)
	if each := time.Since(began) / runs; each < 20*time.Millisecond {
		t.Errorf("a command that returns at once ran every %s", each)
	}
	r.Stops(0)
}

func TestRepeatRunsHooksOnceAndStaysReady(t *testing.T) {
	t.Parallel()
	port := rig.Port()
	r := rig.Drain(t, with(flags{"--repeat", "--health-addr", port, "--pre-start", "echo before", "--post-stop", "echo after"}, oneJob...)...)
	rig.AwaitStatus(t, port, "/ready", 200)
	for job := 1; job <= 3; job++ {
		r.Tell("0")
		r.Out.AwaitCount("end", job)
		rig.Equal(t, "/ready between runs", rig.Get(port, "/ready").Status, 200)
		rig.Equal(t, "/live between runs", rig.Get(port, "/live").Status, 200)
	}
	r.Tell("5")
	r.Exits(5)
	rig.Equal(t, "output", r.Out.String(), "before\n"+strings.Repeat("begin\nend\n", 4)+"after\n")
}

func TestRepeatForwardsSignalsToTheCurrentRun(t *testing.T) {
	t.Parallel()
	r := rig.Drain(t, "--repeat", "puppet", "signals", "USR1")
	for run := 1; run <= 3; run++ {
		r.Out.AwaitCount("listening", run)
		r.Signal(syscall.SIGUSR1)
		r.Out.AwaitCount("got USR1", run)
	}
}

func TestRepeatStopsWhatEarlierRunsLeft(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Spec{NotPID1: true, Dir: rig.Dir(t), Args: flags{"--repeat", "sh", "-c",
		`[ -e left ] || { : > left; puppet worker -drain 10ms & }; echo run`}})
	r.Out.Await("worker ready")
	r.Out.AwaitCount("run\n", 3)
	r.Stops(0)
	r.Out.Has("worker got TERM", "worker done")
}

func TestRepeatLetsWhatARunLeftFinish(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Spec{Dir: rig.Dir(t), Args: flags{"--repeat", "-t", "1h", "sh", "-c",
		`exec 3<&0; [ -e left ] || { : > left; (head -n 1 <&3; echo saved) & }; echo run`}})
	r.Out.AwaitCount("run\n", 2)
	r.Signal(syscall.SIGTERM)
	r.Event("still_waiting")
	r.Tell("")
	r.Exits(0)
	r.Out.Has("saved")
}

func TestRepeatIsNotForAnotherCommand(t *testing.T) {
	t.Parallel()
	rig.Equal(t, "output", output(t, rig.Spec{Args: flags{"--repeat", "--default-command", "./job", "--", "echo", "once"}}), "once\n")
}

func TestRepeatNamesACommandThatHasGone(t *testing.T) {
	t.Parallel()
	job := rig.WriteFile(t, rig.Dir(t), "job", "#!/bin/sh\nrm \"$0\"\n", 0o755)
	r := rig.Drain(t, "--repeat", job)
	r.Exits(127)
	r.Err.Has("cannot run " + job)
}

func TestInterruptedJobFailsByDefault(t *testing.T) {
	t.Parallel()
	const indexed = "KUBERNETES_SERVICE_HOST=h JOB_COMPLETION_INDEX=0"
	for _, c := range []struct {
		env, flag string
		code      int
	}{
		{"CLOUD_RUN_JOB=j", "", 143},
		{indexed, "", 143},
		{"CLOUD_RUN_JOB=j", "--fail-if-interrupted=false", 0},
		{indexed, "--fail-if-interrupted=false", 0},
		{"CLOUD_RUN_JOB=j DRAINIT_FAIL_IF_INTERRUPTED=0", "", 0},
		{"CLOUD_RUN_JOB=j DRAINIT_FAIL_IF_INTERRUPTED=", "", 143},
		{"K_SERVICE=s", "", 0},
		{"CLOUD_RUN_WORKER_POOL=p", "", 0},
		{"KUBERNETES_SERVICE_HOST=h", "", 0},
	} {
		parallel(t, c.env+" "+c.flag, func(t *testing.T) {
			env, given := strings.Fields(c.env), strings.Fields(c.flag)
			r := rig.Start(t, rig.Spec{Env: env, Args: with(given, "puppet", "worker", "-drain", "1ms")})
			r.Out.Await("worker ready")
			r.Stops(c.code)
			r.Out.Has("worker done")

			rig.Start(t, rig.Spec{Env: env, Args: with(given, "true")}).Exits(0) // a task that was not interrupted
		})
	}
}

func TestRepeatTellsALongJobOfTheStop(t *testing.T) {
	t.Parallel()
	r := rig.Drain(t, "--repeat", "--holds", "drainit", "hold", "--notify", "USR2", "puppet", "signals", "USR2")
	r.Out.Await("listening")
	r.Stops(0)
	rig.Equal(t, "output", r.Out.String(), "listening\ngot USR2.\n")
}
