package lifecycle

import (
	"flag"
	"os"
	"slices"
	"syscall"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/drainit/drainit/forward"
	"github.com/drainit/drainit/internal/sigset"
	"github.com/drainit/drainit/reaper"
)

func TestMain(m *testing.M) {
	// The command line, which is parsed later, can choose others.
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.checks", "2000")
	_ = flag.Set("rapid.nofailfile", "true")
	os.Exit(m.Run())
}

func drawConfig(t *rapid.T) *Config {
	seconds := func(name string, choices ...time.Duration) time.Duration {
		if n := rapid.SampledFrom(choices).Draw(t, name); n != Never {
			return n * time.Second
		}
		return Never
	}
	on := func(name string) bool { return rapid.Bool().Draw(t, name) }
	return &Config{
		Timeout: seconds("timeout", 1, 10, Never), OwnTimeout: seconds("own", 10, Never),
		DrainDelay: seconds("delay", 0, 2, 9, 15), HookTimeout: seconds("hook", 1, 10, Never),
		StopOn:    sigset.Of(syscall.SIGTERM, syscall.SIGINT),
		Rewrites:  rapid.SampledFrom([]forward.Rewrites{nil, {syscall.SIGTERM: syscall.SIGQUIT}, {syscall.SIGINT: 0}}).Draw(t, "rewrites"),
		Ladder:    rapid.SampledFrom([][]Rung{nil, {{syscall.SIGHUP, 0}}, {{syscall.SIGTERM, 0}, {syscall.SIGINT, time.Second}}}).Draw(t, "ladder"),
		LiveUntil: rapid.SampledFrom([]LiveUntil{UntilExit, UntilStopSignal, UntilStopRequest}).Draw(t, "live"),

		DrainConnections: on("connections"), PreStop: on("pre"), Ask: on("ask"), PostStop: on("post"),
		FollowDaemon: on("follow"), FailIfInterrupted: on("interrupted"), StopIfUnhealthy: on("unhealthy"),
	}
}

func drawEvent(t *rapid.T) Event {
	kinds := []EventKind{Started, Signal, Signal, Deadline, Deadline, Deadline, Readiness, Holds, Exited, HookDone, Drained, Liveness, OrphanExited, Reachable, Empty, StartFailed}
	return Event{
		Kind:   rapid.SampledFrom(kinds).Draw(t, "kind"),
		Signal: rapid.SampledFrom([]syscall.Signal{syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP}).Draw(t, "signal"),
		Status: rapid.SampledFrom([]reaper.Status{{}, {Exit: 3}, {Signal: syscall.SIGTERM}}).Draw(t, "status"),
		OK:     rapid.Bool().Draw(t, "ok"),
	}
}

type transition struct {
	before, after State
	now           time.Duration
	event         Event
	actions       []Action
}

func (tr transition) does(kind ActionKind) bool {
	return slices.ContainsFunc(tr.actions, func(a Action) bool { return a.Kind == kind })
}

// everyLife checks a property of random lives. Any event may come at any time,
// and at the end the world does what it must for the life to finish.
func everyLife(t *testing.T, check func(t *rapid.T, life []transition)) {
	rapid.Check(t, func(t *rapid.T) {
		state, now := New(drawConfig(t)), time.Duration(0)
		var life []transition
		step := func(event Event) {
			after, actions := Step(state, now, event)
			life, state = append(life, transition{state, after, now, event, actions}), after
		}
		for range rapid.IntRange(0, 30).Draw(t, "events") {
			event := drawEvent(t)
			now += time.Duration(rapid.IntRange(0, 3000).Draw(t, "ms")) * time.Millisecond
			if now >= state.Next() {
				now, event = state.Next(), Event{Kind: Deadline}
			}
			step(event)
		}
		for _, kind := range []EventKind{Started, Exited, Empty, HookDone, Empty} {
			step(Event{Kind: kind})
		}
		check(t, life)
	})
}

func TestNeverReadyAfterAStopRequest(t *testing.T) {
	everyLife(t, func(t *rapid.T, life []transition) {
		requested := false
		for _, tr := range life {
			requested = requested || tr.event.Kind == Signal && tr.event.Signal == syscall.SIGTERM
			if tr.after.Ready() && (requested || tr.does(Sweep) || tr.does(RunHook)) {
				t.Fatalf("ready in %+v", tr)
			}
		}
	})
}

func TestKillIsNeverEarlyOrLate(t *testing.T) {
	everyLife(t, func(t *rapid.T, life []transition) {
		deadline, unreachableAt := Never, Never
		for _, tr := range life {
			if c := tr.after.config; tr.does(BeginStop) && tr.event.Kind == Signal {
				deadline = later(tr.now, c.Timeout)
			} else if tr.does(BeginStop) {
				deadline = later(tr.now, c.OwnTimeout)
			}
			if tr.event.Kind == Reachable && !tr.event.OK && deadline == Never {
				unreachableAt = min(unreachableAt, tr.now)
			}
			if tr.does(Kill) && tr.now < min(deadline, later(unreachableAt, unreachablePatience)) {
				t.Fatalf("SIGKILL at %s, before %s", tr.now, deadline)
			}
			if tr.after.Phase < Killing && tr.after.Next() > deadline {
				t.Fatalf("no wake-up is set for the deadline at %s", deadline)
			}
		}
	})
}

func TestNoRequestMovesTheDeadline(t *testing.T) {
	everyLife(t, func(t *rapid.T, life []transition) {
		for _, tr := range life {
			if tr.before.Phase > Running && (tr.after.KillAt() != tr.before.KillAt() || tr.does(BeginStop)) {
				t.Fatalf("the deadline moved from %s to %s", tr.before.KillAt(), tr.after.KillAt())
			}
		}
	})
}

// forward's own property covers single processes. Here: nothing is signalled
// once all are reaped, and no hook is run on a service that has been.
func TestNoSignalAfterTheReaping(t *testing.T) {
	everyLife(t, func(t *rapid.T, life []transition) {
		empty := false
		for _, tr := range life {
			empty = empty || tr.event.Kind == Empty && tr.before.Phase > Running
			for _, a := range tr.actions {
				if empty && (a.Kind == Forward || a.Kind == Sweep || a.Kind == Kill) || tr.after.exited && a.Kind == RunHook && a.Hook != PostStop {
					t.Fatalf("%+v in %+v", a, tr)
				}
			}
		}
	})
}

func TestExactlyOneExit(t *testing.T) {
	everyLife(t, func(t *rapid.T, life []transition) {
		exits := 0
		for _, tr := range life {
			if exits > 0 && len(tr.actions) > 0 || tr.after.Phase < tr.before.Phase {
				t.Fatalf("the life went on, or back: %+v", tr)
			}
			if tr.does(Exit) {
				exits++
			}
		}
		if exits != 1 {
			t.Fatalf("%d exits", exits)
		}
	})
}

func TestNoSecondStopSignalIsInvented(t *testing.T) {
	everyLife(t, func(t *rapid.T, life []transition) {
		sweeps := 0
		for _, tr := range life {
			for _, a := range tr.actions {
				if a.Kind == Sweep {
					sweeps++
				}
			}
		}
		if sweeps > max(len(life[0].after.config.Ladder), 1) {
			t.Fatalf("%d stop signals", sweeps)
		}
	})
}

func TestAFailureNeverBecomesZero(t *testing.T) {
	everyLife(t, func(t *rapid.T, life []transition) {
		if end := life[len(life)-1].after; end.status.Code() != 0 && end.ExitCode() == 0 {
			t.Fatalf("%+v exits 0", end)
		}
	})
}

func TestSignalsThatPassNeedNoDecision(t *testing.T) {
	everyLife(t, func(t *rapid.T, life []transition) {
		for _, tr := range life {
			if e := tr.event; e.Kind == Signal && !e.OK && tr.before.Passes().Has(e.Signal) &&
				(tr.after != tr.before || !slices.Equal(tr.actions, []Action{{Kind: Forward, Order: forward.Order{Signal: e.Signal}}})) {
				t.Fatalf("%+v", tr)
			}
		}
	})
}

func TestADeadlineAlwaysMakesProgress(t *testing.T) {
	everyLife(t, func(t *rapid.T, life []transition) {
		for _, tr := range life {
			if tr.event.Kind == Deadline && tr.after.Next() <= tr.now {
				t.Fatalf("the loop would spin at %+v", tr)
			}
		}
	})
}
