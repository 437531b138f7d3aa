package reaper

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/drainit/drainit/internal/boot"
)

// Command describes a child. It gets a process group of its own, and otherwise
// what drainit itself inherited.
type Command struct {
	Path      string
	Args, Env []string
	Dir       string // "" for the current directory
	// Stdio replaces the standard descriptors. Zero keeps drainit's.
	Stdio [3]int
	// Terminal, unless zero, is a terminal whose foreground the child takes.
	Terminal int
	// KeepOrphans keeps the child's orphans below it while it lives, so that
	// all it started can be found and killed with it.
	KeepOrphans bool
	// Activated hands on socket activation: a LISTEN_PID that names drainit
	// comes to name the child.
	Activated bool
}

// ExecError means that the kernel refused to run the command's file.
type ExecError struct{ Errno syscall.Errno }

func (e ExecError) Error() string { return e.Errno.Error() }

// Start runs c and returns its PID once it has executed. Collect calls exited
// when it ends.
func (r *Reaper) Start(c Command, exited func(Status)) (int, error) {
	p, err := newPlan(c)
	if err != nil {
		return 0, err
	}
	var report [2]int
	if err := unix.Pipe2(report[:], unix.O_CLOEXEC); err != nil {
		return 0, fmt.Errorf("cannot create a pipe: %w", err)
	}
	defer unix.Close(report[0])
	pid, errno := p.fork(report[1])
	_ = unix.Close(report[1])
	if errno != 0 {
		return 0, fmt.Errorf("cannot fork: %w", errno)
	}

	// A successful exec closes the pipe with nothing written.
	var failed failure
	if n, _ := unix.Read(report[0], unsafe.Slice((*byte)(unsafe.Pointer(&failed)), unsafe.Sizeof(failed))); n > 0 {
		_, _ = unix.Wait4(pid, nil, 0, nil)
		return 0, failed.err(c)
	}
	r.OnExit(pid, exited)
	return pid, nil
}

// Exec replaces this process with c, in the same process group. It returns
// only an error.
func Exec(c Command) error {
	p, err := newPlan(c)
	if err != nil {
		return err
	}
	return p.exec().err(c)
}

func (f failure) err(c Command) error {
	if f.inChdir {
		return fmt.Errorf("cannot enter the directory %s: %w", c.Dir, f.errno)
	}
	return ExecError{f.errno}
}

// listenPID names the process that socket activation's descriptors are for.
const listenPID = "LISTEN_PID="

func newPlan(c Command) (*plan, error) {
	p := &plan{
		stdio: c.Stdio, terminal: c.Terminal, keepOrphans: c.KeepOrphans,
		parent: uintptr(os.Getpid()), inherited: boot.Inherited,
	}
	var err error
	if p.path, err = syscall.BytePtrFromString(c.Path); err != nil {
		return nil, err
	}
	if c.Dir != "" {
		if p.dir, err = syscall.BytePtrFromString(c.Dir); err != nil {
			return nil, err
		}
	}
	if p.args, err = syscall.SlicePtrFromStrings(c.Args); err != nil {
		return nil, err
	}
	if p.env, err = syscall.SlicePtrFromStrings(c.Env); err != nil {
		return nil, err
	}
	if i := slices.Index(c.Env, listenPID+strconv.Itoa(os.Getpid())); i >= 0 && c.Activated {
		variable := append([]byte(listenPID), make([]byte, 11)...)
		p.env[i], p.pidDigits = &variable[0], variable[len(listenPID):]
	}
	return p, nil
}
