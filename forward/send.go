package forward

import (
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/drainit/drainit/internal/procfs"
)

// Everyone is the PID that stands for all other processes of this namespace.
const Everyone = -1

var self = os.Getpid()

// Send signals a child that has not been reaped, or with a negative number its
// process group. Only PID 1 may signal Everyone.
func Send(pid int, sig syscall.Signal) error {
	if pid == 0 || pid == Everyone && self != 1 {
		return unix.ESRCH
	}
	return unix.Kill(pid, sig)
}

// SendTo signals a process from a snapshot. Another parent may have reaped one
// that is not drainit's own child, so its identity is checked first.
func SendTo(p procfs.Process, sig syscall.Signal) error {
	if p.PID > 0 && p.Parent != self && !p.Alive() {
		return unix.ESRCH
	}
	return Send(p.PID, sig)
}

// KillTree kills a child that has not been reaped and all that it started.
func KillTree(pid int) {
	// Stopped, it starts nothing more, and it keeps its orphans in sight.
	_ = Send(-pid, syscall.SIGSTOP)
	KillDescendants(pid)
	_ = Send(-pid, syscall.SIGKILL)
	_ = Send(pid, syscall.SIGKILL) // it may have left its group
}

// KillDescendants kills those that /proc shows below pid.
func KillDescendants(pid int) {
	if procfs.Look() != procfs.Blind {
		tree, _ := procfs.Tree(func(p procfs.Process) bool { return p.Parent == pid })
		for _, p := range tree {
			_ = SendTo(p, syscall.SIGKILL)
		}
	}
}
