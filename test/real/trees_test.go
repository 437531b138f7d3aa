//go:build real

package real

import (
	"fmt"
	"os"
	"testing"

	"github.com/drainit/drainit/test/rig"
	"github.com/drainit/drainit/test/trees"
)

// ash returns BusyBox under the name sh, as Alpine has it.
func ash(t *testing.T) string {
	t.Helper()
	path := rig.Dir(t) + "/sh"
	rig.Must(t, os.Symlink(rig.Need(t, "busybox"), path))
	return path
}

func TestTreesUnderBusyBox(t *testing.T) {
	rig.NeedRoot(t)
	shell, crowd := ash(t), trees.NewCrowd(t, 24)
	defer crowd.Wait()
	for name, c := range trees.Matrix(shell) {
		crowd.Check("root/"+name, c, rig.Spec{})
		crowd.Check("no ptrace/"+name, c.Below(trees.AsAnotherUser...), rig.Spec{Setup: rig.Setup{ContainerCaps: true}})
	}
	for _, template := range trees.Cases {
		if c, applies := template.Interrupted().With(shell, trees.Counts); applies {
			crowd.Check("INT/"+c.Name, c, rig.Spec{})
		}
	}
	for number := range uint64(24) {
		crowd.Check(fmt.Sprintf("generated/%02d", number), trees.Generate(1, number, []string{shell}), rig.Spec{})
	}
}

// The gVisor of 2022 shows no signal masks, so a worker with no handler looks
// like any other, and a trap cannot be seen.
func TestTreesUnderGVisor(t *testing.T) {
	rig.NeedRoot(t)
	spec := rig.Spec{Program: rig.Need(t, "runsc"), Args: words{
		"--root", rig.Dir(t), "--network=none", "--file-access=shared", "--ignore-cgroups", "do", "-force-overlay=false", rig.Drainit(),
	}}
	shells := words{rig.Need(t, "bash"), rig.Need(t, "dash"), ash(t)}
	crowd := trees.NewCrowd(t, 4) // a sandbox is costly
	defer crowd.Wait()
	for i, template := range trees.Cases {
		for j, handler := range trees.Handlers {
			shell := shells[(i+j)%len(shells)]
			if template.Bash {
				shell = shells[0]
			}
			if c, applies := template.With(shell, handler); applies {
				c.Hidden, c.WorkOnly = true, true
				crowd.Check(c.Name+"/"+string(handler), c, spec)
			}
		}
	}
}
