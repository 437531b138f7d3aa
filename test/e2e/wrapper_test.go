package e2e

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/drainit/drainit/test/rig"
	"github.com/drainit/drainit/test/trees"
)

// The rules of docs/shutdown.md that need a worker of one particular kind.

type fates = map[string]trees.Fate

const (
	rest    = trees.Rest
	halfWay = trees.DefaultGrace / 2
	// A job that takes no notice of the stop, and its flags.
	plainJob   = "puppet worker -handler absent "
	runtimeJob = "puppet worker -handler runtime "
	stopFlag   = "trap 'stop=1' TERM\n"
)

var finishes = fates{"worker": trees.Finishes}

// underEachShell runs a test of the case, in which W counts its signals.
func underEachShell(t *testing.T, template trees.Case, test func(*testing.T, trees.Case)) {
	t.Helper()
	for name, shell := range shells(t) {
		if c, applies := template.With(shell, trees.Counts); applies {
			parallel(t, strings.TrimPrefix(c.Name+"/"+name, "/"), func(t *testing.T) { test(t, c) })
		}
	}
}

func checkUnderEachShell(t *testing.T, cases ...trees.Case) {
	t.Helper()
	crowded(t, func(crowd *trees.Crowd, prefix, shell string) {
		for _, template := range cases {
			if c, applies := template.With(shell, trees.Counts); applies {
				crowd.Check(prefix+c.Name, c, rig.Spec{})
			}
		}
	})
}

func onKubernetes(args ...string) rig.Spec {
	return rig.Spec{Env: flags{"KUBERNETES_SERVICE_HOST=127.0.0.1"}, Args: args}
}

// stopsBeforeHalfWay stops a run that was started onKubernetes, and returns its exit code.
func stopsBeforeHalfWay(t *testing.T, r *rig.Run, sig syscall.Signal) int {
	t.Helper()
	r.Signal(sig)
	code := r.Wait()
	if elapsed := r.Event("shutdown_complete").Elapsed; elapsed >= 14_000 {
		t.Fatalf("the stop waited for half-way: it took %d ms", elapsed)
	}
	return code
}

func TestWrapperLetsAJobFinish(t *testing.T) {
	t.Parallel()
	checkUnderEachShell(t,
		trees.Case{Name: "a flag ends a loop of Node jobs", Workers: finishes, After: flags{"ended"},
			Script: stopFlag + `while [ -z "$stop" ]; do ` + runtimeJob + "-lasts 2s; done\necho ended >> journal"},
		trees.Case{Name: "a Node job below an ignored signal", Workers: finishes, Script: "trap '' TERM\n" + runtimeJob + "-lasts 2s\nexit $?"},
		// By half-way it has run for most of the script's life, but it had not when the stop began.
		trees.Case{Name: "a unit outlasts half-way", Workers: finishes, Young: true, Pace: trees.InGracePeriod,
			Script: stopFlag + "sleep 3\n" + `while [ -z "$stop" ]; do ` + runtimeJob + "-lasts 6s; done"},
		trees.Case{Name: "a job with no handler outlasts half-way below a trap", Workers: finishes, Pace: trees.InGracePeriod,
			Script: stopFlag + plainJob + "-lasts 6s\nexit $?"},
		trees.Case{Name: "a loop of scripts", Workers: finishes, Exit: 143,
			Script: "while :; do ./job.sh; done", Files: map[string]string{"job.sh": "#!SH\n" + plainJob + "-lasts 2s\n"}},
		trees.Case{Name: "a script of several steps", Workers: finishes, Exit: 143, After: flags{"uploaded"},
			Script: "while :; do ./job.sh; done", Files: map[string]string{"job.sh": "#!SH\n" + plainJob + "-lasts 1s\nsleep 0.3\n" + runtimeJob + "-name upload -lasts 300ms > /dev/null\necho uploaded >> journal\n"}},
		// Some look falls in the middle of a step's fork, exec or exit.
		trees.Case{Name: "a script of many short steps", Workers: finishes, Exit: 143, After: flags{"uploaded"},
			Script: "while :; do ./job.sh; done", Files: map[string]string{"job.sh": "#!SH\n" + plainJob + "-lasts 1s\nfor i in $(seq 100); do sleep 0.00$i; done\necho uploaded >> journal\n"}},
		trees.Case{Name: "xargs below two scripts", Workers: finishes, Exit: 143,
			Script: "./inner.sh" + rest, Files: map[string]string{"inner.sh": "#!SH\nprintf '1\\n2\\n' | xargs -I{} " + plainJob + "-lasts 1s" + rest}},
		trees.Case{Name: "xargs with two at a time", Workers: fates{"a": trees.Finishes, "b": trees.Finishes}, Exit: 143,
			Script: "echo a b rest | xargs -n 1 -P 2 ./job.sh", Files: map[string]string{
				"job.sh": "#!SH\n[ $1 = rest ] && echo rest >> journal\nexec " + plainJob + "-lasts 1s -name $1\n"}},
		trees.Case{Name: "work that ignores the signal is waited for", Workers: fates{"other": trees.Finishes}, Exit: 143,
			Script: "puppet worker -name other -handler ignores -lasts 3s &\nW" + rest},
	)
}

// In a young container an inner script looks like one job. Once it is old, it is known for the main program.
func TestWrapperEndsAnOldInnerLoopAfterTheJobInHand(t *testing.T) {
	t.Parallel()
	checkUnderEachShell(t, trees.Case{Script: "./loop.sh" + rest, Workers: finishes, Exit: 143, Young: true, Pace: trees.InGracePeriod,
		Files: map[string]string{"loop.sh": "#!SH\nsleep 11\nwhile :; do " + plainJob + "-lasts 1s; done\n"}})
}

func TestWrapperSignalsAtOnce(t *testing.T) {
	t.Parallel()
	checkUnderEachShell(t,
		trees.Case{Name: "a late worker below a script", Script: "sleep 2\nW" + rest, Young: true, Exit: 143},
		trees.Case{Name: "a listener below a trap", Script: "trap 'echo trapped >> journal; exit 0' TERM\nW -listen 127.0.0.1:0" + rest, After: flags{"trapped"}},
		trees.Case{Name: "a listener with no handler", Script: plainJob + "-listen 127.0.0.1:0" + rest, Workers: fates{"worker": trees.Cut}, Outcome: "drained"},
		trees.Case{Name: "a long sleep behind a trap", Script: trees.Forward + "W & p=$!\nsleep 1000" + rest},
		trees.Case{Name: "Go's NotifyContext behind timeout", Command: flags{"timeout", "99", "SH", "-c", "cd . && puppet context"}, Exit: 143, OrExit: []int{0}},
	)
}

func TestWrapperSendsNoSecondSignal(t *testing.T) {
	t.Parallel()
	checkUnderEachShell(t,
		trees.Case{Name: "a trap that waits", Script: trees.Forward + "W -drain 7s & p=$!\nwait $p" + rest, Pace: trees.InGracePeriod},
		trees.Case{Name: "a trap that leaves", Script: "W -drain 7s & p=$!\ntrap 'kill $p' TERM\nwait $p", Pace: trees.InGracePeriod, Exit: 143},
		trees.Case{Name: "a manager that leaves", Script: "exec puppet parent -leaves ./inner.sh", Pace: trees.InGracePeriod, Silent: true,
			Files: map[string]string{"inner.sh": "#!SH\nW -drain 7s" + rest}},
		trees.Case{Name: "Go's NotifyContext", Script: "puppet context & p=$!\ntrap 'kill $p' TERM\nwait $p", Exit: 143},
		// The kernel sends SIGHUP to a stopped member of a process group that the manager's exit orphans.
		trees.Case{Name: "a manager leaves a process group", Script: "setsid puppet parent -leaves -group W -drain 2s" + rest, Exit: 143, Silent: true},
		trees.Case{Name: "a job subprocess", Script: "W -job -drain 7s" + rest, Pace: trees.InGracePeriod, Exit: 143},
	)
}

func TestWrapperCutsAJobWithNoHandlerHalfWay(t *testing.T) {
	t.Parallel()
	c := trees.Case{Script: plainJob + rest, Workers: fates{"worker": trees.Cut}, Pace: trees.InGracePeriod}
	underEachShell(t, c, func(t *testing.T, c trees.Case) {
		if took := c.Check(t, rig.Spec{}).Took; took < halfWay*9/10 {
			t.Fatalf("the job was cut after %v", took)
		}
	})
}

func TestWrapperDoesNotWaitForAnOldMainProgram(t *testing.T) {
	t.Parallel()
	for _, c := range []trees.Case{
		{Name: "below a trap", Script: "trap 'exit 0' TERM\nW" + rest},
		{Name: "with no handler", Script: plainJob + rest, Workers: fates{"worker": trees.Cut}},
	} {
		c.Age, c.Pace = trees.DefaultGrace, trees.InGracePeriod
		underEachShell(t, c, func(t *testing.T, c trees.Case) {
			if took := c.Check(t, rig.Spec{}).Took; took >= halfWay {
				t.Fatalf("the stop waited for half-way: it took %v", took)
			}
		})
	}
}

func TestWrapperHalfWayIsHalfOfAFiniteTimeout(t *testing.T) {
	t.Parallel()
	c, _ := trees.Case{Script: "trap 'exit 0' TERM\nW" + rest, Pace: trees.InGracePeriod}.With("/bin/sh", trees.Counts)
	if at := c.Check(t, rig.Spec{Args: flags{"-t", "14s"}}).FirstSignal; at < 6500*time.Millisecond {
		t.Fatalf("the signal came after %v", at)
	}
}

func TestWrapperHasNoHalfWayWithNoTimeout(t *testing.T) {
	t.Parallel()
	c, _ := trees.Case{Script: plainJob + "-lasts 6s" + rest, Workers: finishes, Pace: trees.InGracePeriod, Exit: 143}.With("/bin/sh", trees.Counts)
	c.Check(t, rig.Spec{Args: flags{"-t", "none"}})
}

func TestWrapperWaitsDoNotAddUp(t *testing.T) {
	t.Parallel()
	const trapped = "#!SH\ntrap 'exit 0' TERM\n"
	checkUnderEachShell(t,
		trees.Case{Name: "three traps", Script: "trap 'exit 0' TERM\n./a.sh" + rest, Pace: trees.AtHalfWay,
			Files: map[string]string{"a.sh": trapped + "./b.sh" + rest, "b.sh": trapped + "W" + rest}},
		trees.Case{Name: "a trap and a pipe", Script: "trap 'exit 0' TERM\nW1 | W2" + rest, Pace: trees.AtHalfWay, Silent: true},
	)
}

func TestWrapperOrdersSiblings(t *testing.T) {
	t.Parallel()
	proxy := fates{"proxy": trees.Drains}
	checkUnderEachShell(t,
		trees.Case{Name: "a listener does not wait for an older sibling", Workers: proxy, Together: true, Exit: 143,
			Script: "W &\n" + trees.Proxy + "socket -together" + rest},
		trees.Case{Name: "a listener does not wait for an idler", Exit: 143, Script: "W -listen socket &\n(trap '' TERM; exec sleep 1000)" + rest},
		trees.Case{Name: "a listener does not wait for its logger", Exit: 143, Log: "log", Script: "W -listen socket | tee log" + rest},
		trees.Case{Name: "a listener waits for every later sibling", Workers: proxy, After: flags{"proxy got"}, Exit: 143,
			Script: trees.Proxy + "socket &\nW1 -drain 2s &\nW2" + rest},
		trees.Case{Name: "a reader that outlives its input has the signal at half-way", Workers: fates{"reader": trees.Drains},
			After: flags{"reader got"}, Pace: trees.InGracePeriod, Silent: true, Exit: 143, Script: "W | puppet worker -name reader -drain 1ms" + rest},
		trees.Case{Name: "a reader has a second after half-way", Pace: trees.InGracePeriod, Log: "log", Exit: 143,
			Script: "W -drain 5.5s | { cat > part; sleep 0.3; mv part log; }" + rest},
		trees.Case{Name: "an old orphan outlives the service", Workers: fates{"orphan": trees.Drains}, After: flags{"orphan got"},
			Script: "(puppet worker -name orphan -drain 1ms &)\nexec W"},
	)
}

func TestWrapperListenerWaitsForThreeQuartersOfATimeout(t *testing.T) {
	t.Parallel()
	r := rig.Drain(t, "-t", "8s", "sh", "-c", trees.Proxy+"127.0.0.1:0 & puppet worker -drain 1h; :")
	r.Out.AwaitCount("ready", 2)
	requested := time.Now()
	r.Signal(syscall.SIGTERM)
	r.Out.Await("proxy got TERM")
	if waited := time.Since(requested); waited < 5500*time.Millisecond {
		t.Fatalf("the listener waited for only %v", waited)
	}
	r.Exits(137)
	r.Out.Has("worker got TERM", "proxy done")
}

func TestWrapperEmptiesThePipeOfAManagerThatHasGone(t *testing.T) {
	t.Parallel()
	c := trees.Case{Script: "exec puppet parent -leaves ./inner.sh", Files: map[string]string{"inner.sh": "#!SH\nW -drain 2s -noise 100000" + rest}, Silent: true}
	underEachShell(t, c, func(t *testing.T, c trees.Case) {
		if result := c.Check(t, rig.Spec{}); strings.Contains(result.Output+result.Log, "progress") {
			t.Fatal("the worker's output was copied")
		}
	})
}

func TestWrapperWithTwoHundredReadersOfOneFIFO(t *testing.T) {
	script := func(workerFlags string) (text string) {
		for i := range 200 {
			text += fmt.Sprintf("W%d %s <> q &\n", i, workerFlags)
		}
		return "mkfifo q\n" + text + "wait" + rest
	}
	t.Run("they stop together", func(t *testing.T) {
		c, _ := trees.Case{Script: script(""), Together: true, Exit: 143}.With("/bin/sh", trees.Counts)
		c.Check(t, rig.Spec{})
	})
	t.Run("the timeout is kept", func(t *testing.T) {
		c, _ := trees.Case{Script: script("-drain 1h")}.With("/bin/sh", trees.Counts)
		result, err := c.Run(rig.Spec{Args: flags{"-t", "3s"}}, trees.DefaultGrace)
		rig.Must(t, err)
		rig.Equal(t, "exit code", result.Exit, 137)
		rig.Equal(t, "signals", strings.Count(result.Journal, " got "), 200)
	})
}

func TestWrapperFlagNamesALauncher(t *testing.T) {
	t.Parallel()
	const launch = `ln -s "$(command -v puppet)" starter` + "\nexec ./starter parent "
	named := rig.Spec{Args: flags{"--wrapper", "other", "--wrapper", "starter"}}
	underEachShell(t, trees.Case{Name: "it ends by itself", Script: launch + "-kill-after 100ms W -exit 3", Exit: 3, Outcome: "failed"}, func(t *testing.T, c trees.Case) {
		rig.Equal(t, "the launcher had a signal", strings.Contains(c.Check(t, named).Journal, "parent signalled"), false)
	})
	underEachShell(t, trees.Case{Name: "by the variable", Script: launch + "-kill-after 100ms SH -c 'W'"}, func(t *testing.T, c trees.Case) {
		c.Check(t, rig.Spec{Env: flags{"DRAINIT_WRAPPER=starter"}})
	})
	underEachShell(t, trees.Case{Name: "it stays", Script: launch + "-stays W", After: flags{"parent signalled"}}, func(t *testing.T, c trees.Case) {
		c.Check(t, named)
	})
	parallel(t, "it starts something new", func(t *testing.T) {
		spec := onKubernetes(with(named.Args, "sh", "-c", launch+"-restarts puppet worker -drain 100ms")...)
		spec.Dir = rig.Dir(t)
		r := rig.Start(t, spec)
		r.Out.Await("worker ready")
		stopsBeforeHalfWay(t, r, syscall.SIGTERM)
		if r.Out.Has("worker got TERM", "worker done"); r.Out.Count("ready") > 2 {
			t.Fatal("the launcher went on starting workers")
		}
	})
}

func TestWrapperIdleScriptStopsAtOnce(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		script, idler, says string
		exit                int
	}{
		"sleep":                    {"sleep 1000; echo rest", "sleep", "", 143},
		"a loop of sleeps":         {"while :; do sleep 1; done", "sleep", "", 143},
		"tail":                     {"tail -f /dev/null; echo rest", "tail", "", 143},
		"a trap behind sleep":      {"trap 'echo trapped; exit 0' TERM; sleep 1000; echo rest", "sleep", "trapped\n", 0},
		"a short sleep is left":    {`set -e; trap 'echo "trapped $?"; exit' TERM; while :; do sleep 2; done`, "sleep", "trapped 0\n", 0},
		"a leftover that ignores":  {"(trap '' TERM; exec sleep 1000) & trap 'exit 0' TERM; wait", "sleep", "", 0},
		"an ignoring sleep's exit": {"trap 'exit 4' TERM; (trap '' TERM; exec sleep 1000) & wait", "sleep", "", 4},
	} {
		for shellName, shell := range shells(t) {
			parallel(t, name+"/"+shellName, func(t *testing.T) {
				r := rig.Start(t, onKubernetes(shell, "-c", c.script))
				awaitProcess(t, r, c.idler)
				rig.Eventually(t, "the script to wait", func() bool { return trees.Case{}.Settled(r.PID()) })
				rig.Equal(t, "exit code", stopsBeforeHalfWay(t, r, syscall.SIGTERM), c.exit)
				if rig.Equal(t, "output", r.Out.String(), c.says); c.exit != 4 {
					rig.Equal(t, "outcome", r.Event("shutdown_complete").Outcome, "clean")
					r.Err.Lacks("WARNING", "ERROR")
				}
			})
		}
	}
}

func TestWrapperIdleInteractiveShellStopsAtOnce(t *testing.T) {
	t.Parallel()
	for name, command := range map[string]flags{"bash": {rig.Need(t, "bash"), "--norc", "-i"}, "dash": {rig.Need(t, "dash"), "-i"}} {
		parallel(t, name, func(t *testing.T) {
			s := onTerminal(t, onKubernetes(command...))
			s.screen.Await("prompt> ")
			rig.Eventually(t, "the shell to wait", func() bool { return trees.Case{}.Settled(s.PID()) })
			requested := time.Now()
			s.Signal(syscall.SIGTERM)
			if s.Wait(); time.Since(requested) >= 14*time.Second {
				t.Fatal("the stop waited for half-way")
			}
		})
	}
}

func TestWrapperSendsNoSIGCONTToARunningProgram(t *testing.T) {
	t.Parallel()
	for _, script := range []string{"exec puppet signals USR2", "puppet signals USR2", "puppet signals USR2; :"} {
		parallel(t, script, func(t *testing.T) {
			r := rig.Drain(t, "sh", "-c", script)
			r.Out.Await("listening")
			r.Signal(syscall.SIGTERM)
			r.Out.Await("got TERM")
			time.Sleep(time.Second) // in which nothing must arrive
			rig.Must(t, syscall.Kill(awaitProcess(t, r, "puppet").PID, syscall.SIGUSR2))
			r.Wait()
			rig.Equal(t, "output", r.Out.String(), "listening\ngot TERM.\ngot USR2.\n")
		})
	}
}
