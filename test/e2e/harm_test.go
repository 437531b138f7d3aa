package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/drainit/drainit/test/oracle"
	"github.com/drainit/drainit/test/rig"
)

// tini loses the work of these containers. drainit's ways of saving it must do no harm of their own.

// savedUnderEachShell fails the test unless drainit saves the work, and reports that it ended the script.
func savedUnderEachShell(t *testing.T, containers func(oracle.Shell) []oracle.Container) {
	t.Helper()
	oracle.Each(t, 8, oracle.ForShells(oracle.Shells(t), containers), func(t *testing.T, c oracle.Container) {
		rig.Equal(t, "exit code", oracle.Runtime{}.Check(t, c).Exit, 143)
	})
}

func TestNoHarmPausedScriptBlocksNoWriter(t *testing.T) {
	t.Parallel()
	savedUnderEachShell(t, oracle.Readers)
}

func TestNoHarmTailThatFeedsAJobIsLeftToEnd(t *testing.T) {
	t.Parallel()
	savedUnderEachShell(t, oracle.Imports)
}

func TestNoHarmInnerTrapActsAtOnce(t *testing.T) {
	t.Parallel()
	savedUnderEachShell(t, oracle.InnerTraps)
}

func TestNoHarmIdleChildOfAParentThatLeftIsSignalledAtOnce(t *testing.T) {
	t.Parallel()
	result := oracle.Runtime{}.Check(t, oracle.Container{
		Command: strings.Fields("puppet watcher -abandons -delay 1s " + oracle.Worker),
		Journal: [][]string{oracle.Drains("worker", "TERM"), {"parent ready", "parent stopping", "worker got TERM"}},
		Age:     time.Second, // by which the worker is idle
	})
	rig.Equal(t, "exit code", result.Exit, 0)
}

func TestNoHarmLoggerPrintsTheLastLinesOfACrash(t *testing.T) {
	t.Parallel()
	// The logger forks for each line, so it is still busy when the service has gone.
	const logger = `exec > >(while read l; do echo "$(date) $l"; done) 2>&1; `
	const crash = `sh -c 'seq 30; echo the cause >&2; exit 3'`
	for _, shell := range oracle.Shells(t) {
		if !shell.IsBash() {
			continue
		}
		for name, script := range map[string]string{"exec": logger + "exec " + crash, "no exec": logger + crash + "; exit $?"} {
			parallel(t, shell.Name+"/"+name, func(t *testing.T) {
				// Kubernetes' grace period leaves a busy machine time for the logger.
				r := rig.Start(t, rig.Spec{Env: flags{"KUBERNETES_SERVICE_HOST=127.0.0.1"}, Args: with(nil, shell.Path, "-c", script)})
				r.Exits(3)
				rig.Equal(t, "lines", r.Out.Count("\n"), 31)
				r.Out.Has(" the cause\n")
			})
		}
	}
}
