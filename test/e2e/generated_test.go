package e2e

import (
	"fmt"
	"testing"

	"github.com/drainit/drainit/test/oracle"
	"github.com/drainit/drainit/test/rig"
	"github.com/drainit/drainit/test/trees"
)

// TEST_TREES is how many trees to run, and TEST_SEED chooses others. To run one
// again, give both as they were, and its name to -run.
func TestGeneratedTrees(t *testing.T) {
	t.Parallel()
	seed, shells := rig.Number(t, "TEST_SEED", 1), []string{rig.Need(t, "bash"), rig.Need(t, "dash"), oracle.AsSh(t, "bash").Path}
	rig.Need(t, "flock")
	crowd := trees.NewCrowd(t, crowdSize())
	defer crowd.Wait()
	for number := range rig.Number(t, "TEST_TREES", 48) {
		crowd.Check(fmt.Sprintf("seed%d-tree%04d", seed, number), trees.Generate(seed, number, shells), rig.Spec{})
	}
}
