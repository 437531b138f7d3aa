package boot

import (
	"sync/atomic"
	"syscall"

	"github.com/drainit/drainit/internal/sigset"
)

// overflow counts the signals that found the pipe full. Each is followed by an
// attempt to write a zero byte, in case the reader has emptied the pipe since.
var overflow [sigset.Max + 1]atomic.Uint32

// TakeOverflow returns how often sig found the pipe full, and resets the count.
func TakeOverflow(sig syscall.Signal) uint32 {
	if overflow[sig].Load() == 0 {
		return 0
	}
	return overflow[sig].Swap(0)
}
