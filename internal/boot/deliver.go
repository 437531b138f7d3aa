package boot

import (
	"sync/atomic"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/drainit/drainit/internal/sigset"
)

// Route lets the handler forward signals itself. Through the pipe, a signal
// waits for the runtime to wake its scheduler, which doubles the latency.
type Route struct {
	To      int // as kill takes it
	Signals sigset.Set
	// Guarded signals take the route only while the file Guard, which is the
	// target's /proc/PID/comm, still reads Name.
	Guarded sigset.Set
	Guard   int
	Name    [16]byte
}

var (
	selfPID int64
	pipeFD  uintptr

	route   Route
	relayed int64

	// overflow counts the signals that found the pipe full.
	overflow [sigset.Max + 1]uint32
)

// SetRoute replaces the route. Only the first thread may call it, and only a
// handler on that thread uses the route, so none is in use when this returns.
func SetRoute(r Route) {
	if r != route {
		mask := SetMask(^sigset.Set(0))
		route = r
		SetMask(mask)
	}
}

// Relayed returns how many signals have taken a route.
func Relayed() int64 { return relayed }

// TakeOverflow returns how often sig found the pipe full, and resets the count.
func TakeOverflow(sig syscall.Signal) uint32 {
	if atomic.LoadUint32(&overflow[sig]) == 0 {
		return 0
	}
	return atomic.SwapUint32(&overflow[sig], 0)
}

// deliver runs in the signal handler, where the runtime must not be entered.
//
//go:nosplit
//go:norace
func deliver(sig syscall.Signal) {
	if relay(sig) {
		return
	}
	if !write(byte(sig)) {
		atomic.AddUint32(&overflow[sig], 1)
		write(0) // in case the reader has emptied the pipe since
	}
}

//go:nosplit
//go:norace
func write(b byte) bool {
	_, _, errno := syscall.RawSyscall6(unix.SYS_WRITE, pipeFD, uintptr(unsafe.Pointer(&b)), 1, 0, 0, 0)
	return errno == 0
}

//go:nosplit
//go:norace
func relay(sig syscall.Signal) bool {
	if thread, _, _ := syscall.RawSyscall6(unix.SYS_GETTID, 0, 0, 0, 0, 0, 0); int64(thread) != selfPID {
		return false
	}
	if route.Guarded.Has(sig) {
		var name [len(route.Name)]byte
		_, _, _ = syscall.RawSyscall6(unix.SYS_PREAD64, uintptr(route.Guard), uintptr(unsafe.Pointer(&name)), uintptr(len(name)), 0, 0, 0)
		if name != route.Name {
			return false
		}
	} else if !route.Signals.Has(sig) {
		return false
	}
	_, _, errno := syscall.RawSyscall6(unix.SYS_KILL, uintptr(route.To), uintptr(sig), 0, 0, 0, 0)
	if errno == 0 {
		relayed++
	}
	return errno == 0
}
