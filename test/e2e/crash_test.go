package e2e

import (
	"syscall"
	"testing"

	"github.com/drainit/drainit/test/rig"
)

func TestServerThatFailsInTheBackgroundIsWarnedOf(t *testing.T) {
	t.Parallel()
	notFor(t, "arm64")
	r := rig.Drain(t, "-q", "sh", "-c", `(sh -c 'sleep 4; exit 3' &); read never`)
	e := r.Event("orphan_failed")
	rig.Equal(t, "severity", e.Severity, "WARNING")
	rig.Equal(t, "process", e.Process, "sh")
	rig.Equal(t, "exit code", e.ExitCode, 3)
	rig.InOrder(t, e.Hint, "foreground", "--follow-daemon")
	r.Stops(143)
}

// Each orphan but the last runs long enough to be taken for a server. -w shows
// when all of them have been reaped.
func TestOtherOrphansAreNotWarnedOf(t *testing.T) {
	t.Parallel()
	notFor(t, "arm64")
	const script = `for end in 'exit 0' 'exit 7' 'exit 143' 'kill $$' 'kill -HUP $$'; do (sh -c "sleep 10; $end" &); done
		(sh -c 'trap "exit 1" TERM; sleep 1000 & wait' &)
		sleep 11; (sh -c 'exit 1' &); read never`
	r := rig.Drain(t, "-w", "-e", "7", "sh", "-c", script)
	r.Err.AwaitCount("orphan_reaped", 6)
	r.Signal(syscall.SIGTERM) // the one with a trap fails during the stop
	r.Wait()
	r.Err.Lacks("orphan_failed")
}

func TestManyFailuresOfOneProgramGiveOneWarning(t *testing.T) {
	t.Parallel()
	notFor(t, "arm64")
	r := rig.Drain(t, "-w", "sh", "-c", `for i in $(seq 40); do (sh -c 'sleep 4; kill -KILL $$' &); done; read never`)
	r.Err.AwaitCount("orphan_reaped", 40)
	r.Stops(143)
	rig.Equal(t, "warnings", len(r.Events("orphan_failed")), 1)
}

func TestFollowedDaemonsFailureIsReportedOnce(t *testing.T) {
	t.Parallel()
	r := rig.Drain(t, "--follow-daemon", "sh", "-c", `sh -c 'sleep 4; exit 3' &`)
	r.Exits(3)
	r.Err.Lacks("orphan_failed")
}
