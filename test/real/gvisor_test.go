//go:build real

package real

import (
	"slices"
	"testing"

	"github.com/drainit/drainit/test/oracle"
	"github.com/drainit/drainit/test/rig"
)

// gVisorSandbox returns a command that runs its arguments as PID 1 of a sandbox, on
// this machine's files. Without shared file access, it would not see those that a test creates later.
func gVisorSandbox(t *testing.T) words {
	t.Helper()
	rig.NeedRoot(t)
	// runsc names its abstract control socket by a random number, and two sandboxes have drawn the same one.
	return words{rig.Need(t, "unshare"), "--net", rig.Need(t, "runsc"), "--root", rig.Dir(t), "--network=none", "--file-access=shared", "--ignore-cgroups", "do", "-force-overlay=false"}
}

// A sandbox is costly, so these tests run few at once, and beside no other test.
const sandboxes = 4

// The gVisor of 2022 shows no signal handlers, so any shell may have a trap.
func TestAsTiniUnderGVisor(t *testing.T) {
	runtime, shells := oracle.Runtime{Sandbox: gVisorSandbox(t)}, everyShell(t)
	t.Run("generated", func(t *testing.T) { runtime.CompareGenerated(t, sandboxes, oracle.Generated(t, 24, shells)) })

	// Each of these containers meets one shell, and the shells take turns.
	var named []oracle.Container
	for i, shell := range shells {
		for j, c := range oracle.ForShells([]oracle.Shell{shell}, func(s oracle.Shell) []oracle.Container { return slices.Concat(oracle.Traps(s), oracle.Parents(s)) }) {
			if j == 0 || (j+j/len(shells))%len(shells) == i { // the first is the plain trap, which meets them all
				named = append(named, c)
			}
		}
	}
	oracle.Each(t, sandboxes, named, runtime.Compare)
}

func TestNoHarmInnerTrapActsAtOnceUnderGVisor(t *testing.T) {
	runtime := oracle.Runtime{Sandbox: gVisorSandbox(t)}
	oracle.Each(t, sandboxes, oracle.ForShells(everyShell(t), oracle.InnerTraps), func(t *testing.T, c oracle.Container) { runtime.Check(t, c) })
}
