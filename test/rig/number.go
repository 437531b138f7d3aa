package rig

import (
	"os"
	"strconv"
	"testing"
)

// Number returns the value of an environment variable such as TEST_SEED, or usual if it is not set.
func Number(t testing.TB, variable string, usual uint64) uint64 {
	t.Helper()
	if os.Getenv(variable) == "" {
		return usual
	}
	n, err := strconv.ParseUint(os.Getenv(variable), 10, 64)
	Must(t, err)
	return n
}
