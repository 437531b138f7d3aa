// Package rig runs the real drainit binary as a real PID 1, for tests and benchmarks.
package rig

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// The variables that carry state from one stage of Isolate to the next.
const (
	stageVar = "RIG_STAGE"
	binVar   = "RIG_BIN"
	rootVar  = "RIG_REAL_ROOT"
)

// These are set by Isolate.
var (
	// Bin is a directory that holds drainit and puppet.
	Bin string
	// RealRoot is false when root is only mapped onto one ordinary user.
	RealRoot bool
)

// Build is which build of drainit is under test: "" for the Makefile's, or
// plain, portable, race or arm64.
var Build = os.Getenv("TEST_BUILD")

// Drainit returns the path of the binary under test.
func Drainit() string { return filepath.Join(Bin, "drainit") }

// Puppet returns the path of the program that plays the service.
func Puppet() string { return filepath.Join(Bin, "puppet") }

// Source returns a path in the checkout.
func Source(path string) string {
	_, here, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(here), "../..", path)
}

// Isolate builds the binaries, and calls body in a copy of this process that has
// PID, mount and network namespaces of its own. No signal or packet can leave
// them, and nothing that body starts outlives it. It returns the exit code.
func Isolate(body func() int) int {
	Bin, RealRoot = os.Getenv(binVar), os.Getenv(rootVar) == "true"
	var code int
	var err error
	switch os.Getenv(stageVar) {
	case "body":
		return body()
	case "init":
		code, err = actAsInit()
	default:
		code, err = enterNamespaces()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "rig:", err)
		return 1
	}
	return code
}

func self(stage string) *exec.Cmd {
	cmd := exec.Command("/proc/self/exe", os.Args[1:]...)
	cmd.Env = append(os.Environ(), stageVar+"="+stage)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	return cmd
}

func enterNamespaces() (int, error) {
	bin, err := os.MkdirTemp("", "drainit-test-")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(bin)
	if err := errors.Join(os.Chmod(bin, 0o755), build(bin)); err != nil {
		return 0, err
	}
	cmd := self("init")
	cmd.Env = append(cmd.Env, binVar+"="+bin, rootVar+"="+strconv.FormatBool(os.Geteuid() == 0))
	// A new session keeps the tests away from the developer's terminal.
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: unix.CLONE_NEWPID | unix.CLONE_NEWNS | unix.CLONE_NEWNET, Setsid: true,
	}
	if os.Geteuid() != 0 {
		mapRoot(cmd.SysProcAttr, os.Geteuid(), os.Getegid())
	}
	// The namespaces end when this pipe closes, however this process dies.
	if _, err := cmd.StdinPipe(); err != nil {
		return 0, err
	}
	if err := cmd.Run(); cmd.ProcessState == nil {
		return 0, fmt.Errorf("cannot create namespaces; run as root, or allow unprivileged user namespaces: %w", err)
	}
	return cmd.ProcessState.ExitCode(), nil
}

func mapRoot(attr *syscall.SysProcAttr, uid, gid int) {
	attr.Cloneflags |= unix.CLONE_NEWUSER
	attr.UidMappings = []syscall.SysProcIDMap{{HostID: uid, Size: 1}}
	attr.GidMappings = []syscall.SysProcIDMap{{HostID: gid, Size: 1}}
}

func build(bin string) error {
	drainit := filepath.Join(bin, "drainit")
	builds := map[string][]string{
		"":         {"make", "-s", "build", "BIN=" + drainit},
		"plain":    {"go", "build", "-o", drainit, "./cmd/drainit"},
		"portable": {"env", "CGO_ENABLED=0", "go", "build", "-tags", "purego", "-o", drainit, "./cmd/drainit"},
		"race":     {"go", "build", "-race", "-o", drainit, "./cmd/drainit"},
		"arm64":    {"make", "-s", "build", "GOARCH=arm64", "BIN=" + drainit + "-arm64"},
	}
	if builds[Build] == nil {
		return errors.New("unknown TEST_BUILD " + Build)
	}
	for _, args := range [][]string{builds[Build], {"env", "CGO_ENABLED=0", "go", "build", "-o", bin, "./test/puppet"}} {
		cmd := exec.Command(args[0], args[1:]...)
		cmd.Dir = Source(".")
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w\n%s", strings.Join(args, " "), err, out)
		}
	}
	return nil
}

// actAsInit prepares the namespaces, and reaps until the body's process ends.
func actAsInit() (int, error) {
	if err := errors.Join(MountProc(), loopbackUp()); err != nil {
		return 0, err
	}
	cmd := self("body")
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	go func() {
		_, _ = os.Stdin.Read(make([]byte, 1))
		_ = cmd.Process.Kill()
	}()
	for {
		var status unix.WaitStatus
		if pid, _ := unix.Wait4(-1, &status, 0, nil); pid == cmd.Process.Pid {
			return status.ExitStatus(), nil
		}
	}
}

// MountProc gives a new mount namespace the /proc of its PID namespace.
func MountProc() error {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return err
	}
	return unix.Mount("proc", "/proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, "")
}

func loopbackUp() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK | unix.IFF_RUNNING)
	return unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, request)
}
