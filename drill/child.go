package drill

import (
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/drainit/drainit/forward"
	"github.com/drainit/drainit/internal/procfs"
	"github.com/drainit/drainit/internal/program"
	"github.com/drainit/drainit/reaper"
)

// children is the drill's only way to start, signal and collect processes.
type children struct{ reaper *reaper.Reaper }

func newChildren() children { return children{reaper.New()} }

// collect reaps whatever has ended. It is called after every signal.
func (c children) collect() {
	for more := true; more; {
		_, more = c.reaper.Collect()
	}
}

// child is the drainit under test, or the command of --verify.
type child struct {
	pid     int // zero once it has been reaped
	code    int
	ending  string // how it ended, in words
	endedAt time.Duration
}

func (c *child) exited() bool { return c.pid == 0 }

func (c *child) signal(sig syscall.Signal) { _ = forward.Send(c.pid, sig) }

// start returns once the command has been executed, or with why it could not be.
// The command has no input, and inherits each descriptor that is not close-on-exec.
func (d *drill) start(args, env []string, output int) (*child, error) {
	null, err := unix.Open("/dev/null", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err == nil {
		defer unix.Close(null)
	}
	c := &child{}
	command := reaper.Command{Args: args, Env: env, Stdio: [3]int{max(null, 0), output, output}}
	c.pid, err = program.Start(d.children.reaper, command, func(status reaper.Status) {
		*c = child{code: status.Code(), ending: forward.DescribeExit(status), endedAt: d.loop.Now()}
	})
	return c, err
}

// killAll ends c and all that it has left, as the end of a container does.
// Where orphans cannot be found, the process group of the service stands in for them.
func (d *drill) killAll(c *child, service int) {
	if !c.exited() {
		forward.KillTree(c.pid)
		if procfs.Look() == procfs.Blind || !d.children.reaper.Adopts() {
			_ = forward.Send(-service, syscall.SIGKILL)
		}
	}
	for range 200 {
		if d.turn(10*time.Millisecond, func() bool { return !d.children.reaper.HasChildren() }) {
			break
		}
		forward.KillDescendants(unix.Getpid())
	}
}
