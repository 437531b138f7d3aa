package e2e

import (
	"fmt"
	"os"
	"strconv"
	"testing"

	"github.com/drainit/drainit/test/rig"
	"github.com/drainit/drainit/test/trees"
)

func numberIn(t *testing.T, variable string, usual uint64) uint64 {
	t.Helper()
	if os.Getenv(variable) == "" {
		return usual
	}
	n, err := strconv.ParseUint(os.Getenv(variable), 10, 64)
	rig.Must(t, err)
	return n
}

// TEST_TREES is how many trees to run, and TEST_SEED chooses others. To run one
// again, give both as they were, and its name to -run.
func TestGeneratedTrees(t *testing.T) {
	t.Parallel()
	seed, shells := numberIn(t, "TEST_SEED", 1), []string{rig.Need(t, "bash"), rig.Need(t, "dash")}
	rig.Need(t, "flock")
	crowd := trees.NewCrowd(t, crowdSize())
	defer crowd.Wait()
	for number := range numberIn(t, "TEST_TREES", 48) {
		crowd.Check(fmt.Sprintf("seed%d-tree%04d", seed, number), trees.Generate(seed, number, shells), rig.Spec{})
	}
}
