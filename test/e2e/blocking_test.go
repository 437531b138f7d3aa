package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/drainit/drainit/test/rig"
)

// lease makes every open of a file block, as on a hung mount, and returns a
// function that waits for one to have done so.
func lease(t *testing.T, path string) (awaitOpen func()) {
	t.Helper()
	file, err := os.Open(path)
	rig.Must(t, err)
	t.Cleanup(func() { _ = file.Close() })
	rig.Eventually(t, "the lease", func() bool { // a check may have the file open
		_, err := unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_WRLCK)
		return err == nil
	})
	return func() {
		rig.Eventually(t, "an open of "+path, func() bool {
			kind, _ := unix.FcntlInt(file.Fd(), unix.F_GETLEASE, 0)
			return kind != unix.F_WRLCK
		})
	}
}

func TestBlockedCheckFreezesNothing(t *testing.T) {
	t.Parallel()
	const passes = `drainit_check_runs_total{check="ready-1",result="pass"}`
	for name, later := range map[string]bool{"in the search": false, "in the exec": true} {
		parallel(t, name, func(t *testing.T) {
			port, check := rig.Port(), rig.WriteFile(t, rig.Dir(t), "check", "#!/bin/true\n", 0o755)
			var awaitOpen func()
			if !later {
				awaitOpen = lease(t, check)
			}
			r := listener(t, quickChecks(port, "--ready-check", "exec:"+check), "TERM")
			if later {
				rig.Eventually(t, "a pass", func() bool { return metric(port, passes) > 0 })
				awaitOpen = lease(t, check)
			}
			awaitOpen()
			answersProbes(t, port)
			r.Stops(0)
		})
	}
}

func TestBlockedHookOrCommandFreezesNothing(t *testing.T) {
	t.Parallel()
	parallel(t, "the command", func(t *testing.T) {
		command := rig.WriteFile(t, rig.Dir(t), "command", "#!/bin/true\n", 0o755)
		awaitOpen := lease(t, command)
		r := rig.Drain(t, command)
		awaitOpen()
		r.Stops(143)
	})
	parallel(t, "a stop hook", func(t *testing.T) {
		hook := rig.WriteFile(t, rig.Dir(t), "hook", "#!/bin/true\n", 0o755)
		lease(t, hook)
		r := listener(t, flags{"--pre-stop", hook, "--hook-timeout", "100ms"}, "TERM")
		r.Stops(0)
		r.Err.Has("did not finish in time")
	})
}

func TestBlockedPasswdFreezesNothing(t *testing.T) {
	t.Parallel()
	notFor(t, "arm64")
	port, fifo := rig.Port(), filepath.Join(rig.Dir(t), "passwd")
	rig.Must(t, unix.Mkfifo(fifo, 0o644))
	r := rig.Start(t, rig.Spec{Program: "sh", Args: flags{"-c",
		"mount --bind " + fifo + " /etc/passwd && exec drainit --health-addr " + port + " --user app echo started"}})
	rig.AwaitStatus(t, port, "/ready", 503)
	r.Stops(143)
	r.Out.Lacks("started")
}
