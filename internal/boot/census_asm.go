//go:build (amd64 || arm64) && !purego && !race

package boot

import (
	"sync/atomic"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// maxLooks bounds the wait for a thread that takes no signals, such as an
// emulator's own, or one in a call that cannot be interrupted.
const maxLooks = 4000

// census counts this process's threads, and calls them to the handler with SIGCHLD.
type census struct {
	tasks   int // /proc/self/task, which has two links and one more for each thread
	info    unix.Stat_t
	onChild Action
	pause   unix.Timespec
	// call is a siginfo_t. Its sender is not this process, whose signals the handler leaves to the runtime.
	call struct {
		signal, errno, code, _, sender int32
		_                              [108]byte
	}
}

func newCensus() *census {
	const queued = -1 // SI_QUEUE
	c := &census{pause: unix.Timespec{Nsec: 10_000}}
	c.call.signal, c.call.code, c.call.sender = int32(syscall.SIGCHLD), queued, -1
	c.tasks, _ = unix.Open("/proc/self/task", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	ours := SetAction(syscall.SIGTERM, nil)
	c.onChild = SetAction(syscall.SIGCHLD, &ours) // it may be muted
	return c
}

func (c *census) close() {
	SetAction(syscall.SIGCHLD, &c.onChild)
	_ = unix.Close(c.tasks)
}

// parkAll parks every other thread. The kernel gives each call to one that has not been.
//
//go:nosplit
func (c *census) parkAll() {
	atomic.StoreUint32(&parking, 1)
	for range maxLooks {
		_, _, errno := syscall.RawSyscall6(unix.SYS_FSTAT, uintptr(c.tasks), uintptr(unsafe.Pointer(&c.info)), 0, 0, 0, 0)
		missing := int(c.info.Nlink) - 2 - 1 - int(atomic.LoadUint32(&parked))
		if errno != 0 || missing <= 0 {
			return
		}
		_, _, _ = syscall.RawSyscall6(unix.SYS_RT_SIGQUEUEINFO, uintptr(selfPID), uintptr(syscall.SIGCHLD), uintptr(unsafe.Pointer(&c.call)), 0, 0, 0)
		_, _, _ = syscall.RawSyscall6(unix.SYS_NANOSLEEP, uintptr(unsafe.Pointer(&c.pause)), 0, 0, 0, 0, 0)
	}
}
