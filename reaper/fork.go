package reaper

import (
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/drainit/drainit/internal/boot"
	"github.com/drainit/drainit/internal/sigset"
)

// syscall.ForkExec cannot hand on ignored signals, or tell the child its own
// PID, so the fork is made here. The child is a copy of one thread and has no
// working runtime: until the exec, code must not allocate, grow the stack or
// be instrumented, which is what nosplit and norace ensure.

// plan is a Command with everything allocated.
type plan struct {
	path, dir   *byte
	args, env   []*byte
	stdio       [3]int
	terminal    int
	keepOrphans bool
	parent      uintptr
	inherited   boot.State
	pidDigits   []byte // where in env the child writes its PID, or nil
}

// failure is what the child reports when it cannot exec.
type failure struct {
	errno   syscall.Errno
	inChdir bool
}

// call makes a system call whose arguments are all plain numbers.
//
//go:nosplit
//go:norace
func call(number, a, b uintptr) uintptr {
	result, _, _ := syscall.RawSyscall6(number, a, b, 0, 0, 0, 0)
	return result
}

//go:nosplit
//go:norace
func (p *plan) fork(report int) (int, syscall.Errno) {
	// No handler may run in the child: it would write to the parent's pipe.
	// A blocked SIGTTOU also lets the child take the terminal.
	mask := boot.SetMask(^sigset.Set(0))
	flags, stack := uintptr(syscall.SIGCHLD), uintptr(0)
	if runtime.GOARCH == "s390x" {
		flags, stack = stack, flags
	}
	pid, _, errno := syscall.RawSyscall6(unix.SYS_CLONE, flags, stack, 0, 0, 0, 0)
	if errno != 0 || pid != 0 {
		boot.SetMask(mask)
		return int(pid), errno
	}

	self := int32(call(unix.SYS_GETPID, 0, 0))
	call(unix.SYS_SETPGID, 0, 0)
	if p.terminal != 0 {
		_, _, _ = syscall.RawSyscall6(unix.SYS_IOCTL, uintptr(p.terminal), unix.TIOCSPGRP,
			uintptr(unsafe.Pointer(&self)), 0, 0, 0)
	}
	if p.keepOrphans {
		call(unix.SYS_PRCTL, unix.PR_SET_CHILD_SUBREAPER, 1)
	}
	call(unix.SYS_PRCTL, unix.PR_SET_PDEATHSIG, uintptr(syscall.SIGKILL))
	if call(unix.SYS_GETPPID, 0, 0) == p.parent { // or the parent died too early for that signal
		p.writePID(self)
		failed := p.exec()
		_, _, _ = syscall.RawSyscall6(unix.SYS_WRITE, uintptr(report),
			uintptr(unsafe.Pointer(&failed)), unsafe.Sizeof(failed), 0, 0, 0)
	}
	for {
		call(unix.SYS_EXIT_GROUP, 127, 0)
	}
}

//go:nosplit
//go:norace
func (p *plan) writePID(pid int32) {
	length := 0
	for rest := pid; rest > 0; rest /= 10 {
		length++
	}
	for i := length - 1; uint(i) < uint(len(p.pidDigits)); i, pid = i-1, pid/10 {
		p.pidDigits[i] = '0' + byte(pid%10)
	}
}

// exec puts back what drainit inherited, and runs the file.
//
//go:nosplit
//go:norace
func (p *plan) exec() failure {
	for fd, replacement := range &p.stdio {
		if replacement != 0 {
			call(unix.SYS_DUP3, uintptr(replacement), uintptr(fd))
		} else if p.inherited.Closed[fd] {
			call(unix.SYS_CLOSE, uintptr(fd), 0)
		}
	}
	if p.dir != nil {
		if _, _, errno := syscall.RawSyscall6(unix.SYS_CHDIR, uintptr(unsafe.Pointer(p.dir)), 0, 0, 0, 0, 0); errno != 0 {
			return failure{errno, true}
		}
	}
	_, _, _ = syscall.RawSyscall6(unix.SYS_PRLIMIT64, 0, unix.RLIMIT_NOFILE, uintptr(unsafe.Pointer(&p.inherited.OpenFiles)), 0, 0, 0)
	for sig := syscall.Signal(1); sig <= sigset.Max; sig++ {
		action := &boot.Default
		if p.inherited.Ignored.Has(sig) {
			action = &boot.Ignore
		}
		boot.SetAction(sig, action)
	}
	boot.SetMask(p.inherited.Blocked)
	_, _, errno := syscall.RawSyscall6(unix.SYS_EXECVE, uintptr(unsafe.Pointer(p.path)),
		uintptr(unsafe.Pointer(unsafe.SliceData(p.args))), uintptr(unsafe.Pointer(unsafe.SliceData(p.env))), 0, 0, 0)
	return failure{errno: errno}
}
