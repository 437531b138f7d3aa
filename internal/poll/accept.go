package poll

import (
	"time"

	"golang.org/x/sys/unix"
)

const (
	// acceptsPerTurn keeps a flood of connections from starving the rest of the loop.
	acceptsPerTurn = 16
	// acceptPause is the rest taken when no descriptor is left. The listener
	// stays readable, so trying again at once would spin.
	acceptPause = 20 * time.Millisecond
)

// Serve passes each connection on a listening socket to accepted, as a
// non-blocking descriptor. It calls exhausted when descriptors have run out.
func (l *Loop) Serve(listener int, accepted func(fd int), exhausted func()) error {
	var accept func()
	resume := l.NewTimer(func() { _ = l.Watch(listener, Readable, accept) })
	accept = func() {
		for range acceptsPerTurn {
			// unix.Accept4 would allocate the peer's address.
			fd, _, errno := unix.Syscall6(unix.SYS_ACCEPT4, uintptr(listener), 0, 0,
				unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0, 0)
			switch errno {
			case 0:
				accepted(int(fd))
			case unix.EMFILE, unix.ENFILE, unix.ENOMEM, unix.ENOBUFS:
				exhausted()
				l.Forget(listener)
				resume.After(acceptPause)
				return
			default:
				return
			}
		}
	}
	return l.Watch(listener, Readable, accept)
}
