// Package reaper starts children and collects them. It holds the only wait4,
// and is used from the loop alone, so a PID that it has not yet reported as
// exited cannot have been reused.
package reaper

import (
	"errors"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Status is how a process ended: by a signal, or else with an exit code.
type Status struct {
	Signal syscall.Signal
	Exit   int
}

// Code returns the status as a shell reports it.
func (s Status) Code() int {
	if s.Signal != 0 {
		return 128 + int(s.Signal)
	}
	return s.Exit
}

// Reaper owns the children of this process.
type Reaper struct {
	// Orphaned is called for an exit that nobody asked to hear of.
	Orphaned func(pid int, status Status)
	// Stopped is called when job control stops a child.
	Stopped func(pid int, by syscall.Signal)

	adopts bool
	exited map[int]func(Status)
}

// New returns a reaper, and makes this process the parent of its descendants'
// orphans if the kernel allows.
func New() *Reaper {
	return &Reaper{
		Orphaned: func(int, Status) {},
		Stopped:  func(int, syscall.Signal) {},
		adopts:   os.Getpid() == 1 || unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == nil,
		exited:   map[int]func(Status){},
	}
}

// Adopts reports whether orphans become children of this process.
func (r *Reaper) Adopts() bool { return r.adopts }

// OnExit has Collect call exited when the child pid ends.
func (r *Reaper) OnExit(pid int, exited func(Status)) { r.exited[pid] = exited }

// HasChildren reports whether any child is left, running or not yet collected.
func (r *Reaper) HasChildren() bool {
	var info unix.Siginfo
	err := unix.Waitid(unix.P_ALL, 0, &info, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT|unix.WALL, nil)
	return !errors.Is(err, unix.ECHILD)
}

const (
	// collectLimit ends a call to Collect that a forking service would prolong for ever.
	collectLimit = 512
	anyChild     = ^uintptr(0)
)

// Collect reaps children that have ended, without waiting. It returns how many
// it reaped, and whether it must be called again for the rest.
func (r *Reaper) Collect() (reaped int, more bool) {
	for range collectLimit {
		var raw unix.WaitStatus
		// It never blocks, so the scheduler need not hear of it, and wake threads for nothing.
		result, _, errno := unix.RawSyscall6(unix.SYS_WAIT4, anyChild, uintptr(unsafe.Pointer(&raw)), unix.WNOHANG|unix.WUNTRACED|unix.WALL, 0, 0, 0)
		pid := int(result)
		if errno != 0 || pid == 0 {
			return reaped, false
		}
		if raw.Stopped() {
			r.Stopped(pid, raw.StopSignal())
			continue
		}
		status := Status{Exit: raw.ExitStatus()}
		if raw.Signaled() {
			status = Status{Signal: raw.Signal()}
		}
		reaped++
		if exited, asked := r.exited[pid]; asked {
			delete(r.exited, pid)
			exited(status)
		} else {
			r.Orphaned(pid, status)
		}
	}
	return reaped, true
}
