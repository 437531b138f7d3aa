//go:build cluster

package cluster

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/drainit/drainit/test/rig"
)

// hierarchy is a line of /proc/self/cgroup.
type hierarchy struct{ controllers, path string }

func hierarchies() ([]hierarchy, error) {
	text, err := os.ReadFile("/proc/self/cgroup")
	var all []hierarchy
	for line := range strings.Lines(string(text)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		all = append(all, hierarchy{fields[1], fields[2]})
	}
	return all, err
}

func (h hierarchy) mountPoint() string {
	if h.controllers == "" {
		return "/sys/fs/cgroup/unified"
	}
	return "/sys/fs/cgroup/" + strings.TrimPrefix(h.controllers, "name=")
}

func (h hierarchy) has(controller string) bool {
	return slices.Contains(strings.Split(h.controllers, ","), controller)
}

// runConfined runs the tests in cgroups below the caller's, whose limits so
// still apply, and in the namespaces that rig.Isolate does not make. It stays
// outside, to clear up after them however they end.
func runConfined() (code int, err error) {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	dir, err := os.MkdirTemp("", "drainit-cluster-")
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	all, err := hierarchies()
	if err != nil {
		return 0, err
	}
	var cgroups []string
	for _, h := range all {
		cgroup := filepath.Join(h.mountPoint(), h.path, filepath.Base(dir))
		defer func() { err = errors.Join(err, removeCgroup(cgroup)) }()
		if err := makeCgroup(h, cgroup); err != nil {
			return 0, err
		}
		cgroups = append(cgroups, cgroup)
	}

	// A cgroup namespace is rooted where its first process is, so that comes last.
	const enter = `for cgroup in $CGROUPS; do echo $$ > $cgroup/cgroup.procs; done; exec unshare --cgroup --ipc --uts "$@"`
	cmd := exec.CommandContext(ctx, "sh", append(words{"-ec", enter, "sh"}, os.Args...)...)
	cmd.Env = append(os.Environ(), scratchVar+"="+dir, "TMPDIR="+dir, "CGROUPS="+strings.Join(cgroups, " "))
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := cmd.Run(); cmd.ProcessState == nil {
		return 0, err
	}
	return cmd.ProcessState.ExitCode(), nil
}

func makeCgroup(h hierarchy, cgroup string) error {
	err := os.Mkdir(cgroup, 0o755)
	if h.has("cpuset") { // a new one has no CPU and no memory
		for _, file := range (words{"/cpuset.cpus", "/cpuset.mems"}) {
			value, _ := os.ReadFile(filepath.Dir(cgroup) + file)
			err = errors.Join(err, os.WriteFile(cgroup+file, value, 0))
		}
	}
	if h.has("cpu") { // a cgroup's weight takes the place of its processes' niceness
		priority, _ := unix.Getpriority(unix.PRIO_PROCESS, 0)
		shares := 1024 / math.Pow(1.25, float64(20-priority))
		err = errors.Join(err, os.WriteFile(cgroup+"/cpu.shares", []byte(strconv.Itoa(int(shares))), 0))
	}
	return err
}

// removeCgroup removes a tree of cgroups, once the kernel has ended their processes.
func removeCgroup(root string) error {
	for limit := time.Now().Add(rig.Patience); time.Now().Before(limit); time.Sleep(50 * time.Millisecond) {
		var dirs []string
		_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				dirs = append(dirs, path)
			}
			return nil
		})
		if len(dirs) == 0 {
			return nil
		}
		for _, dir := range slices.Backward(dirs) {
			_ = unix.Rmdir(dir)
		}
	}
	return fmt.Errorf("%s is still in use", root)
}
