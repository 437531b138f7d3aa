package e2e

import (
	"errors"
	"fmt"
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/drainit/drainit/test/rig"
)

// cgroup is a directory that stands in for /sys/fs/cgroup, in both layouts.
// test/real has the same cases on real ones.
type cgroup struct {
	t   *testing.T
	dir string
}

// newCgroup has a limit of that many MiB, or none for zero.
func newCgroup(t *testing.T, limit int) cgroup {
	g := cgroup{t, rig.Dir(t)}
	rig.Must(t, os.Mkdir(g.dir+"/memory", 0o755))
	if limit > 0 {
		g.write("memory.max", "memory.limit_in_bytes", fmt.Sprintln(limit<<20))
	}
	g.set(10, 0)
	return g
}

func (g cgroup) write(v2, v1, text string) {
	rig.Must(g.t, errors.Join(os.WriteFile(g.dir+"/"+v2, []byte(text), 0o644), os.WriteFile(g.dir+"/memory/"+v1, []byte(text), 0o644)))
}

// set takes MiB.
func (g cgroup) set(usage, inactive int) {
	g.write("memory.current", "memory.usage_in_bytes", "0\n") // no look may see half of the change
	g.write("memory.stat", "memory.stat", fmt.Sprintf("inactive_file %d\ntotal_inactive_file %[1]d\n", inactive<<20))
	g.write("memory.current", "memory.usage_in_bytes", fmt.Sprintln(usage<<20))
}

func (g cgroup) drain(args ...string) *rig.Run {
	const script = `mount --bind "$0" /sys/fs/cgroup && exec drainit "$@"`
	return rig.Start(g.t, rig.Spec{Program: "sh", Args: append(flags{"-c", script, g.dir}, args...)})
}

// awaitLooks waits for drainit to have read the files in several more looks.
func (g cgroup) awaitLooks() {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	rig.Must(g.t, err)
	events := os.NewFile(uintptr(fd), "inotify")
	defer events.Close()
	for _, stat := range []string{"/memory.stat", "/memory/memory.stat"} {
		_, err = unix.InotifyAddWatch(fd, g.dir+stat, unix.IN_ACCESS)
		rig.Must(g.t, err)
	}
	rig.Must(g.t, events.SetReadDeadline(time.Now().Add(rig.Patience)))
	for range 4 {
		_, err = events.Read(make([]byte, 4096))
		rig.Must(g.t, err)
	}
}

func TestMemoryMarkBeginsAGracefulStop(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		mark, workerExit string
		limit, code      int
	}{
		"a percentage":          {"90%", "0", 100, 1},
		"a size, with no limit": {"90 MiB", "0", 0, 1},
		"a worker that fails":   {"90%", "3", 100, 3},
	} {
		parallel(t, name, func(t *testing.T) {
			g := newCgroup(t, c.limit)
			r := g.drain("--stop-at-memory", c.mark, "puppet", "worker", "-drain", "10ms", "-exit", c.workerExit)
			r.Out.Await("worker ready")
			g.set(100, 11)
			g.awaitLooks()
			r.Err.Lacks("memory_high")

			g.set(100, 7)
			r.Exits(c.code)
			r.Out.Has("worker got TERM", "worker done")
			r.Err.Has("memory_high", "shutdown_requested", "shutdown_complete")
			rig.Equal(t, "times logged", len(r.Events("memory_high")), 1)
			e := r.Event("memory_high")
			rig.InOrder(t, e.Message, "93 MiB", "90 MiB")
			rig.Equal(t, "working set", e.WorkingSet, 93<<20)
			rig.Equal(t, "limit", e.MemoryLimit, int64(c.limit)<<20)
		})
	}
}

// No platform has asked for this stop, so none will end it with SIGKILL.
func TestMemoryStopHasATimeout(t *testing.T) {
	t.Parallel()
	g := newCgroup(t, 100)
	r := g.drain(with(flags{"--stop-at-memory=90%"}, stubborn...)...)
	r.Out.Await("ready")
	g.set(95, 0)
	rig.Equal(t, "timeout", r.Event("shutdown_requested").Timeout, 10000)
}

func TestMemoryStopLetsARepeatedJobFinish(t *testing.T) {
	t.Parallel()
	g := newCgroup(t, 100)
	r := g.drain(with(flags{"--stop-at-memory=90%", "--repeat"}, oneJob...)...)
	r.Out.Await("begin")
	g.set(95, 0)
	r.Event("shutdown_requested")
	r.Tell("0\n0")
	r.Exits(1)
	rig.Equal(t, "jobs", r.Out.String(), "begin\nend\n")
}

func TestMemoryMarkDoesNotFailARequestedStop(t *testing.T) {
	t.Parallel()
	g := newCgroup(t, 100)
	r := g.drain("--stop-at-memory=90%", "puppet", "worker", "-drain", "1s")
	r.Out.Await("worker ready")
	requestStop(r)
	r.Out.Await("worker got TERM")
	g.set(95, 0)
	r.Exits(0)
	r.Err.Lacks("memory_high")
}

func TestMemoryMarkThatCannotBeReachedIsRefused(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		cgroup
		mark string
		says flags
	}{
		{newCgroup(t, 0), "90%", flags{"no memory limit", "--memory", "900Mi"}},
		{newCgroup(t, 100), "1Gi", flags{"limit of 100 MiB", "90%"}},
		{cgroup{t, rig.Dir(t)}, "900Mi", flags{"no memory cgroup"}},
		{newCgroup(t, 100), "90", flags{"no unit", "90%"}},
	} {
		r := c.drain("--stop-at-memory", c.mark, "--pre-start", "echo hook", "echo", "started")
		r.Exits(125)
		r.Err.Has(c.says...)
		rig.Equal(t, "output", r.Out.String(), "")
	}
}

func TestMemoryIsInTheMetrics(t *testing.T) {
	t.Parallel()
	g, port := newCgroup(t, 100), rig.Port()
	g.drain("--health-addr", port, "sleep", "1000")
	for _, usage := range []int{30, 50} {
		g.set(usage, 10)
		rig.InOrder(t, rig.AwaitStatus(t, port, "/metrics", 200),
			fmt.Sprintf("\ndrainit_memory_working_set_bytes %d\n", (usage-10)<<20), "\ndrainit_memory_limit_bytes 104857600\n")
	}
}
