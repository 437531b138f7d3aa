package health

import (
	"bytes"
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/drainit/drainit/forward"
	"github.com/drainit/drainit/internal/poll"
	"github.com/drainit/drainit/reaper"
)

// maxOutput is how much of a command's output explains its failure.
const maxOutput = 200

// execAttempt passes if a command exits 0.
type execAttempt struct {
	host   Host
	args   []string
	finish func(error)

	pid    int // zero once it has been reaped
	pipe   int // zero once the try is over
	output []byte
}

func (a *execAttempt) start() {
	if a.pid != 0 {
		a.finish(errStillRunning)
		return
	}
	var pipe [2]int
	if err := unix.Pipe2(pipe[:], unix.O_CLOEXEC); err != nil {
		a.finish(fmt.Errorf("cannot create a pipe: %w", err))
		return
	}
	a.pipe, a.output = pipe[0], a.output[:0]
	_ = unix.SetNonblock(a.pipe, true)
	err := a.host.Loop.Watch(a.pipe, poll.Readable, a.read)
	if err == nil {
		a.pid, err = a.host.Start(a.args, pipe[1], a.exited)
	}
	_ = unix.Close(pipe[1])
	if err != nil {
		a.abort()
		a.finish(err)
	}
}

func (a *execAttempt) read() {
	var buf [4096]byte
	n, _ := unix.Read(a.pipe, buf[:])
	if n == 0 {
		a.host.Loop.Forget(a.pipe)
	}
	a.output = append(a.output, buf[:min(max(n, 0), maxOutput-len(a.output))]...)
}

func (a *execAttempt) exited(status reaper.Status) {
	_ = forward.Send(-a.pid, unix.SIGKILL) // what it left behind would pile up
	a.pid = 0
	if a.pipe == 0 {
		return
	}
	a.read()
	a.abort()
	if status.Code() == 0 {
		a.finish(nil)
		return
	}
	reason := forward.DescribeExit(status)
	if line, _, _ := bytes.Cut(bytes.TrimSpace(a.output), []byte("\n")); len(line) > 0 {
		reason += ": " + string(line)
	}
	a.finish(errors.New(reason))
}

func (a *execAttempt) abort() {
	if a.pipe == 0 {
		return
	}
	if a.pid != 0 {
		a.host.Kill(a.pid)
	}
	a.host.Loop.Close(a.pipe)
	a.pipe = 0
}
