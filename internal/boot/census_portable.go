//go:build !(amd64 || arm64) || purego || race

package boot

// census does nothing here: with no handler of our own, no thread can be parked.
type census struct{}

func newCensus() *census { return nil }

func (*census) close() {}

//go:nosplit
//go:norace
func (*census) parkAll() {}
