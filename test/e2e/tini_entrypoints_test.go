package e2e

import (
	"strings"
	"syscall"
	"testing"

	"github.com/drainit/drainit/test/oracle"
	"github.com/drainit/drainit/test/rig"
	"github.com/drainit/drainit/test/trees"
)

const scriptReady = "echo script ready >> journal"

// These launchers signal their command's whole process group, so a trap below them need only wait.
func TestAsTiniBelowALauncherThatSignalsItsGroup(t *testing.T) {
	t.Parallel()
	rig.Need(t, "dumb-init")
	oracle.Each(t, 6, oracle.ForShells(oracle.Shells(t), func(shell oracle.Shell) (containers []oracle.Container) {
		for _, launcher := range []string{"dumb-init", "tini -s -g --"} {
			containers = append(containers, oracle.Container{
				Name: launcher, Command: strings.Fields(launcher + " ./start.sh"),
				Files:   shell.Start("trap 'wait; exit 0' TERM", oracle.Worker+" &", scriptReady, "wait"),
				Journal: [][]string{{"script ready"}, oracle.Drains("worker", "TERM")},
			})
		}
		return containers
	}), oracle.Runtime{}.Compare)
}

func TestAsTiniExitTrapThatStopsItsWorkerIsNotPaused(t *testing.T) {
	t.Parallel()
	bash := oracle.Shell{Name: "bash", Path: rig.Need(t, "bash")}
	result := oracle.Runtime{}.Check(t, oracle.Container{
		Files: bash.Start("trap 'kill $p; wait $p; echo cleaned >> journal' EXIT",
			oracle.Worker+" & p=$!", scriptReady, "tail -f /dev/null"),
		Journal: [][]string{{"script ready"}, append(oracle.Drains("worker", "TERM"), "cleaned")},
	})
	rig.Equal(t, "exit code", result.Exit, 143)
}

func TestNoHarmExitTrapSignalsItsGroupOnce(t *testing.T) {
	t.Parallel()
	c := trees.Case{Script: "trap 'kill 0' EXIT\nW1 &\nW2" + rest, Bash: true, Exit: 143}
	checkUnderEachShell(t, c)
}

// The sleep outlasts half-way. To kill it would trip set -e, and skip the clean-up.
func TestWrapperLetsASleepEndWithinTheGracePeriod(t *testing.T) {
	t.Parallel()
	for name, shell := range shells(t) {
		parallel(t, name, func(t *testing.T) {
			r := rig.Start(t, onKubernetes(shell, "-c", "set -e; trap stop=1 TERM; until [ \"$stop\" ]; do sleep 18; done; echo cleaned"))
			awaitProcess(t, r, "sleep")
			r.Stops(0)
			r.Out.Has("cleaned")
		})
	}
}

// Fly.io stops with SIGINT, which a script written for it may trap alone.
func TestTreeTrapForINTAloneRuns(t *testing.T) {
	t.Parallel()
	checkUnderEachShell(t, trees.Case{
		Script: "trap 'kill $p; wait $p; echo cleaned >> journal; exit 0' INT\nW & p=$!\nwait" + rest,
		Signal: syscall.SIGINT, After: flags{"cleaned"},
	})
}

func TestWrapperSidecarDoesNotOutlastTheGracePeriod(t *testing.T) {
	t.Parallel()
	checkUnderEachShell(t,
		trees.Case{Name: "its trap is blocked", Script: "mkfifo f\n(trap 'exit 0' TERM; while :; do cat f; done) &\nexec W", Pace: trees.InGracePeriod, WorkOnly: true},
		trees.Case{Name: "it ignores the signal", Script: "(trap '' TERM; while :; do sleep 1; done) &\nexec W", Pace: trees.InGracePeriod},
	)
}
