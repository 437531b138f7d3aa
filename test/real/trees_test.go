//go:build real

package real

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/drainit/drainit/test/oracle"
	"github.com/drainit/drainit/test/rig"
	"github.com/drainit/drainit/test/trees"
)

func TestTreesUnderBusyBox(t *testing.T) {
	rig.NeedRoot(t)
	shell, crowd := oracle.AsSh(t, "busybox").Path, trees.NewCrowd(t, 24)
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

// underGVisor states what is lost on the gVisor of 2022, which shows no signal
// masks. A process with several threads is taken to have a handler, and the puppet
// always has several. So its job is signalled, and cut, where it would have been
// left to finish. No trap can be seen, so the pace and the exit code may differ.
func underGVisor(c trees.Case) trees.Case {
	if c.Unhandled == trees.Finishes {
		c.Unhandled = trees.Unspecified
	}
	c.Hidden, c.WorkOnly = true, true
	return c
}

// Any shell may have a trap there, so it gets the signal first. bash then runs its EXIT
// trap at once. And nothing shows whether bash runs a pipeline in the foreground.
func isLostUnderGVisor(c trees.Case) bool {
	lost := words{"an EXIT trap removes its directory", "a pipeline that ignores the signal"}
	return slices.Contains(lost, c.Name) && strings.Contains(c.Script, "bash\n")
}

// A sandbox is costly, so each tree meets half of the handlers, under the shells in turn.
func TestTreesUnderGVisor(t *testing.T) {
	rig.NeedRoot(t)
	sandbox := gVisorSandbox(t)
	spec := rig.Spec{Program: sandbox[0], Args: append(sandbox[1:], rig.Drainit())}
	shells := words{rig.Need(t, "bash"), rig.Need(t, "dash"), oracle.AsSh(t, "busybox").Path}
	crowd := trees.NewCrowd(t, 6)
	defer crowd.Wait()
	for i, template := range trees.Cases {
		for j, handler := range trees.Handlers {
			shell := shells[(i+j/2)%len(shells)]
			if template.Bash {
				shell = shells[0]
			}
			if c, applies := underGVisor(template).With(shell, handler); applies && !isLostUnderGVisor(c) && ((i+j)%2 == 0 || os.Getenv("TEST_TREES") != "") {
				c.Pace = trees.InGracePeriod
				crowd.Check(c.Name+"/"+string(handler), c, spec)
			}
		}
	}

	prompt, _ := trees.Case{Script: "W" + trees.Rest, Hidden: true, Exit: 143}.With(shells[1], trees.Counts)
	crowd.Check("a worker with several threads does not wait for half-way", prompt, spec)
	job, _ := underGVisor(trees.Case{Script: "while :; do ./job.sh; done", Workers: fates{"worker": trees.Finishes}, Files: scripts{
		"job.sh": "#!SH\necho worker ready >> journal\nuntil [ -e stopping ]; do sleep 0.1; done\nsleep 1\necho worker done | tee -a journal\n",
	}}).With(shells[1], trees.Absent)
	crowd.Check("a job with one thread finishes", job, spec)
}
