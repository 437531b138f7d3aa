//go:build cluster

// Package cluster tests drainit on a one-node Kubernetes and on Docker Engine.
//
// Both run, with the tests, in PID, mount, network, UTS, IPC and cgroup namespaces
// of their own. There is no route out, no setting of the machine changes, and
// nothing outlives the run. It needs root, cgroup v1, and what
// .ci/packages/cluster.txt and .ci/install/cluster.sh install.
package cluster

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/drainit/drainit/test/rig"
)

type words = []string

// scratchVar names the run's directory. It is set once the run is confined.
const scratchVar = "CLUSTER_SCRATCH"

var (
	scratch = os.Getenv(scratchVar)
	tools   = filepath.Join(cmp.Or(os.Getenv("DRAINIT_TOOLS"), "/opt/drainit-tools"), "cluster/bin")
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "4")
	switch {
	case scratch != "":
		os.Exit(rig.Isolate(m.Run))
	case lacking() != "":
		os.Exit(m.Run()) // every test begins with sandbox.need, which says what is lacking
	}
	code, err := runConfined()
	if err != nil {
		fmt.Fprintln(os.Stderr, "cluster:", err)
		code = 1
	}
	os.Exit(code)
}

// lacking returns the first thing that the run needs and this machine does not have.
func lacking() string {
	if os.Geteuid() != 0 {
		return "root"
	}
	if _, err := os.Stat("/sys/fs/cgroup/memory/tasks"); err != nil {
		return "cgroup v1"
	}
	if _, err := os.Stat(tools + "/kubelet"); err != nil {
		return "what .ci/install/cluster.sh installs"
	}
	return ""
}

// fixture is set up by the first test that needs it, and lasts for the whole run.
type fixture struct {
	name  string
	setUp func(*testing.T)
	once  sync.Once
	up    bool
}

func (f *fixture) need(t *testing.T) {
	t.Helper()
	f.once.Do(func() {
		f.setUp(t)
		f.up = true
	})
	if !f.up {
		rig.Skip(t, f.name+", which an earlier test could not set up")
	}
}

// try runs a command to its end, and returns its trimmed output.
func try(input string, args ...string) (string, error) {
	cmd := exec.Command(args[0], args[1:]...)
	var complaints strings.Builder
	cmd.Stdin, cmd.Stderr, cmd.Dir = strings.NewReader(input), &complaints, scratch
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%q: %w\n%s%s", args, err, out, complaints.String())
	}
	return strings.TrimSpace(string(out)), err
}

// feed is try for a command that must succeed.
func feed(t *testing.T, input string, args ...string) string {
	t.Helper()
	out, err := try(input, args...)
	rig.Must(t, err)
	return out
}

func run(t *testing.T, args ...string) string {
	t.Helper()
	return feed(t, "", args...)
}

// follow collects both outputs of a command that runs beside the test.
func follow(t *testing.T, args ...string) *rig.Output {
	t.Helper()
	reader, writer, err := os.Pipe()
	rig.Must(t, err)
	cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
	cmd.Stdout, cmd.Stderr = writer, writer
	rig.Must(t, cmd.Start())
	rig.Must(t, writer.Close())
	t.Cleanup(func() { _ = cmd.Wait() })
	return rig.Watch(t, reader)
}

// example returns a file of examples/, with pairs of texts replaced.
func example(t *testing.T, path string, replace ...string) string {
	t.Helper()
	return strings.NewReplacer(replace...).Replace(rig.ReadFile(t, rig.Source("examples/"+path)))
}
