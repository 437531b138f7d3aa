package forward

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/drainit/drainit/forward/plan"
	"github.com/drainit/drainit/internal/poll"
	"github.com/drainit/drainit/internal/process"
	"github.com/drainit/drainit/internal/procfs"
)

// drains keeps open the pipes through which a program reads its descendants'
// output. If the program goes first, they would die of their next log line.
type drains struct {
	loop  *poll.Loop
	spare map[int][]int // descriptors, by the program's PID
}

func (d *drains) keep(pipe plan.Pipe) {
	fd, err := procfs.OpenPipe(pipe.Reader, pipe.FD)
	if err == nil && hasRoom(fd) {
		d.spare[pipe.Reader.PID] = append(d.spare[pipe.Reader.PID], fd)
	} else if err == nil {
		_ = unix.Close(fd)
	}
}

// review begins to empty the pipes whose programs have gone. The data was not
// meant for the container's log, so it is discarded.
func (d *drains) review(alive map[int]process.Process) {
	for pid, fds := range d.spare {
		if _, lives := alive[pid]; lives {
			continue
		}
		delete(d.spare, pid)
		for _, fd := range fds {
			_ = d.loop.Watch(fd, poll.Readable, func() {
				var buf [16 << 10]byte
				if n, err := unix.Read(fd, buf[:]); n <= 0 && !errors.Is(err, unix.EAGAIN) {
					d.loop.Close(fd)
				}
			})
		}
	}
}
