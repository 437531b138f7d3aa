package main

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/drainit/drainit/internal/boot"
	"github.com/drainit/drainit/internal/sigset"
	"github.com/drainit/drainit/test/rig"
)

// enter applies a rig.Setup and executes a command, as a container runtime does.
func enter(args []string) error {
	var s rig.Setup
	if err := json.Unmarshal([]byte(args[0]), &s); err != nil {
		return err
	}
	path, err := exec.LookPath(args[1])
	if err := errors.Join(err, mount(s), limit(s), filter(s)); err != nil {
		return err
	}
	env := os.Environ()
	if s.RawEnv != nil {
		env = s.RawEnv
	}
	if s.ListenPID {
		env = append(env, "LISTEN_PID="+strconv.Itoa(os.Getpid()))
	}
	if s.Umask != 0 {
		unix.Umask(s.Umask)
	}
	for _, fd := range s.Close {
		_ = unix.Close(fd)
	}
	for sig := syscall.Signal(1); sig <= sigset.Max; sig++ {
		if s.Ignored.Has(sig) {
			boot.SetAction(sig, &boot.Ignore)
		} else if boot.Inherited.Ignored.Has(sig) { // from whatever started the tests
			boot.SetAction(sig, &boot.Default)
		}
	}
	boot.SetMask(s.Blocked)
	return syscall.Exec(path, args[1:], env)
}

func mount(s rig.Setup) error {
	if s.Proc == rig.ForeignProc {
		return nil
	}
	err := rig.MountProc()
	if s.Proc == rig.NoProc {
		err = errors.Join(err, unix.Mount("none", "/proc", "tmpfs", unix.MS_RDONLY, ""))
	}
	for _, dir := range []string{"/dev/shm", "/run", "/tmp"} {
		if s.ReadOnly {
			err = errors.Join(err, unix.Mount(dir, dir, "", unix.MS_BIND|unix.MS_REC, ""),
				unix.MountSetattr(unix.AT_FDCWD, dir, 0, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}))
		}
	}
	return err
}

func limit(s rig.Setup) (err error) {
	files := boot.Inherited.OpenFiles
	if s.Files != 0 {
		files = unix.Rlimit{Cur: s.Files, Max: s.Files}
	}
	if s.SoftFiles != 0 {
		files.Cur = s.SoftFiles
	}
	if s.Tasks != 0 {
		err = unix.Setrlimit(unix.RLIMIT_NPROC, &unix.Rlimit{Cur: s.Tasks, Max: s.Tasks})
	}
	return errors.Join(err, unix.Setrlimit(unix.RLIMIT_NOFILE, &files))
}

// filter makes one system call fail for one first argument, as a lesser kernel would.
func filter(s rig.Setup) error {
	var call, argument uint32
	switch {
	case s.NoSubreaper:
		call, argument = unix.SYS_PRCTL, unix.PR_SET_CHILD_SUBREAPER
	case s.NoDiag:
		call, argument = unix.SYS_SOCKET, unix.AF_NETLINK
	default:
		return nil
	}
	const load, jumpIfEqual, verdict = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, unix.BPF_JMP | unix.BPF_JEQ, unix.BPF_RET
	rules := []unix.SockFilter{
		{Code: load, K: 0},
		{Code: jumpIfEqual, K: call, Jf: 3},
		{Code: load, K: 16},
		{Code: jumpIfEqual, K: argument, Jf: 1},
		{Code: verdict, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EINVAL)},
		{Code: verdict, K: unix.SECCOMP_RET_ALLOW},
	}
	program := unix.SockFprog{Len: uint16(len(rules)), Filter: &rules[0]}
	if _, _, errno := unix.Syscall(unix.SYS_PRCTL, unix.PR_SET_SECCOMP, unix.SECCOMP_MODE_FILTER, uintptr(unsafe.Pointer(&program))); errno != 0 {
		return errno
	}
	return nil
}
