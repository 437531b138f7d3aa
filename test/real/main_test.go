//go:build real

// Package real tests drainit with real servers, runtimes and container engines.
package real

import (
	"flag"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/drainit/drainit/test/rig"
)

type words = []string

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "3")
	os.Exit(rig.Isolate(m.Run))
}

// run runs a command to its end in dir, and returns its trimmed output.
func run(t *testing.T, dir string, args ...string) string {
	t.Helper()
	cmd := exec.Command(rig.Need(t, args[0]), args[1:]...)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%q: %v\n%s", args, err, out)
	}
	return strings.TrimSpace(string(out))
}

func awaitPort(t *testing.T, port string) {
	t.Helper()
	rig.Eventually(t, "port "+port, func() bool {
		conn, err := net.Dial("tcp", "127.0.0.1:"+port)
		return err == nil && conn.Close() == nil
	})
}

// startRedis starts a server that keeps nothing.
func startRedis(t *testing.T, port string) {
	t.Helper()
	rig.Start(t, rig.Spec{Program: rig.Need(t, "redis-server"), Dir: rig.Dir(t), Args: words{"--bind", "127.0.0.1", "--port", port, "--save", ""}}).
		Out.Await("Ready to accept")
}

func redis(t *testing.T, port string, args ...string) string {
	t.Helper()
	return run(t, "", append(words{"redis-cli", "-p", port}, args...)...)
}
