package e2e

import (
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/drainit/drainit/test/rig"
	"github.com/drainit/drainit/test/trees"
)

// wrapped runs a test of the worker, once it is ready, behind each kind of wrapper.
// exit is the code after a SIGTERM that the worker answers with 0.
func wrapped(t *testing.T, drainit flags, worker string, test func(t *testing.T, r *rig.Run, exit int)) {
	t.Helper()
	bash, dash := rig.Need(t, "bash"), rig.Need(t, "dash")
	for name, c := range map[string]struct {
		command flags
		exit    int
	}{
		"none":        {strings.Fields(worker), 0},
		"sh -c":       {flags{dash, "-c", worker}, 0},
		"dash script": {flags{dash, "-c", worker + "; echo rest"}, 143},
		"bash script": {flags{bash, "-c", worker + "; echo rest"}, 143},
		"two scripts": {flags{bash, "-c", dash + " -c '" + worker + "; echo rest'; echo rest"}, 143},
		"flock":       {flags{rig.Need(t, "flock"), "lock", dash, "-c", worker}, 0},
	} {
		parallel(t, name, func(t *testing.T) {
			spec := onKubernetes(with(drainit, c.command...)...)
			spec.Dir = rig.Dir(t)
			r := rig.Start(t, spec)
			r.Out.Await("worker ready")
			rig.Eventually(t, "the tree to settle", func() bool { return trees.Case{}.Settled(r.PID()) })
			test(t, r, c.exit)
			r.Out.Lacks("rest")
		})
	}
}

func TestWrapperPassesOnOtherSignals(t *testing.T) {
	t.Parallel()
	wrapped(t, nil, "puppet worker -drain 1ms -also HUP,USR1,USR2,TSTP", func(t *testing.T, r *rig.Run, exit int) {
		want := "worker ready\n"
		for _, name := range []string{"HUP", "USR1", "USR2", "TSTP", "HUP"} {
			r.Signal(unix.SignalNum("SIG" + name))
			want += "worker noted " + name + "\n"
			r.Out.Await(want)
		}
		r.Stops(exit)
		rig.Equal(t, "output", r.Out.String(), want+"worker got TERM\nworker saving\nworker done\n")
	})
}

func TestWrapperKeepsASignalThatItTraps(t *testing.T) {
	t.Parallel()
	for name, shell := range shells(t) {
		parallel(t, name, func(t *testing.T) {
			r := rig.Drain(t, shell, "-c", "trap 'echo reloaded' HUP; puppet worker -drain 1ms -also HUP & while :; do wait; done")
			r.Out.Await("worker ready")
			r.Signal(syscall.SIGHUP)
			r.Out.Await("reloaded")
			r.Stops(143)
			r.Out.Has("worker done")
			r.Out.Lacks("noted")
		})
	}
}

func TestWrapperMergesARepeatedRequest(t *testing.T) {
	t.Parallel()
	wrapped(t, nil, "puppet worker -handler counts -drain 2s", func(t *testing.T, r *rig.Run, exit int) {
		r.Signal(syscall.SIGTERM)
		r.Out.Await("worker got TERM")
		r.Stops(exit)
		rig.Equal(t, "signals", r.Out.Count("worker got"), 1)
		r.Out.Has("worker done")
	})
}

func TestWrapperForwardsALaterRequest(t *testing.T) {
	t.Parallel()
	wrapped(t, nil, "puppet worker -handler counts -drain 1h", func(t *testing.T, r *rig.Run, _ int) {
		r.Signal(syscall.SIGTERM)
		r.Out.Await("worker got TERM")
		time.Sleep(1500 * time.Millisecond) // past the second in which it is the same request
		r.Stops(1)
		rig.Equal(t, "signals", r.Out.Count("worker got TERM"), 2)
	})
}

func TestWrapperFollowsALadder(t *testing.T) {
	t.Parallel()
	ladder := flags{"--stop-signal", "TERM", "--stop-signal", "USR1@2s", "--stop-signal", "INT@4s"}
	wrapped(t, ladder, "puppet worker -handler counts -drain 100ms -stop-on INT -also TERM,USR1", func(t *testing.T, r *rig.Run, exit int) {
		// A script has had one of the steps, and which is not promised.
		if code := stopsBeforeHalfWay(t, r, syscall.SIGTERM); code != exit && (exit == 0 || code != 130) {
			t.Fatalf("exit code %d, want %d", code, exit)
		}
		rig.Equal(t, "output", r.Out.String(), "worker ready\nworker noted TERM\nworker noted USR1\nworker got INT\nworker saving\nworker done\n")
	})
}

func TestWrapperLadderEndsWithTheWorker(t *testing.T) {
	t.Parallel()
	wrapped(t, flags{"--stop-signal", "USR1", "--stop-signal", "TERM@20s"}, "puppet worker -drain 100ms -stop-on USR1,TERM", func(t *testing.T, r *rig.Run, _ int) {
		stopsBeforeHalfWay(t, r, syscall.SIGTERM)
		r.Out.Has("worker got USR1", "worker done")
	})
}

func TestWrapperDeliversINTAsItIs(t *testing.T) {
	t.Parallel()
	wrapped(t, nil, "puppet worker -drain 100ms", func(t *testing.T, r *rig.Run, exit int) {
		if exit != 0 {
			exit = 130
		}
		rig.Equal(t, "exit code", stopsBeforeHalfWay(t, r, syscall.SIGINT), exit)
		r.Out.Has("worker got INT", "worker done")
	})
}

func TestWrapperGivesTERMToABackgroundJobThatIgnoresINT(t *testing.T) {
	t.Parallel()
	c := trees.Case{Script: "sleep 1000 &\nW -keep-ignored &\nwait" + rest, Signal: syscall.SIGINT, Exit: 130}
	underEachShell(t, c, func(t *testing.T, c trees.Case) {
		rig.InOrder(t, c.Check(t, rig.Spec{}).Journal, "worker got TERM")
	})
}
