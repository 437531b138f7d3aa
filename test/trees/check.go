package trees

import (
	"testing"

	"github.com/drainit/drainit/test/rig"
)

// Check fails the test unless drainit, started as spec says, drains the case.
func (c Case) Check(t *testing.T, spec rig.Spec) {
	t.Helper()
	spec.Dir, spec.Args = rig.Dir(t), append(append(spec.Args, "--"), c.Command...)
	for name, text := range c.Files {
		rig.WriteFile(t, spec.Dir, name, text, 0o755)
	}
	r := rig.Start(t, spec)
	r.Out.Await("worker ready")
	rig.Eventually(t, "the tree to settle", func() bool { return c.Settled(r.PID()) })
	r.Stops(c.Exit)
	if !c.Drained(spec.Dir, r.Out.String()) {
		t.Fatal("the worker was not signalled exactly once, or did not finish")
	}
	r.Err.Lacks("kill_sent")
}
