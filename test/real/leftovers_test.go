//go:build real

package real

import (
	"slices"
	"testing"

	"github.com/drainit/drainit/test/rig"
)

// startInGVisor runs a command as PID 1 of a sandbox that sees this machine's files.
func startInGVisor(t *testing.T, command ...string) *rig.Run {
	t.Helper()
	rig.NeedRoot(t)
	return rig.Start(t, rig.Spec{Program: rig.Need(t, "runsc"),
		Args: append(words{"--root", rig.Dir(t), "--network", "none", "--ignore-cgroups", "do"}, command...)})
}

// leakyCheck leaves a daemon in a session of its own, and counts its runs in a file.
const leakyCheck = `exec:sh -c '(setsid sh -c "echo; exec sleep 1000" &) | read started; echo >> /tmp/checks'`

// countDaemons waits for six checks. Then it waits for their daemons to be gone,
// but for those of the latest checks, and counts its own.
const countDaemons = `(setsid tail -f /dev/null &)
count() { cat /proc/[0-9]*/comm 2> /dev/null | grep -cx $1; }
until [ "$(cat /tmp/checks 2> /dev/null | wc -l)" -ge 6 ]; do sleep 0.3; done
until [ $(count sleep) -le 2 ]; do sleep 0.3; done
echo "the service still has $(count tail) daemon"`

func TestCheckLeavesNothingBehindUnderGVisor(t *testing.T) {
	t.Parallel()
	for name, init := range map[string]words{"as PID 1": nil, "below another init": {rig.Need(t, "catatonit"), "--"}} {
		t.Run(name, func(t *testing.T) {
			r := startInGVisor(t, slices.Concat(init, words{rig.Drainit(), "--health-addr", "8081", "--check-interval", "100ms", "--check-timeout", "1m",
				"--live-check", leakyCheck, "sh", "-c", countDaemons})...)
			r.Out.Await("the service still has 1 daemon")
		})
	}
}

// Older gVisor has no subreaper, so the orphans of a check that is still running
// are drainit's children too. They are not another check's to kill.
func TestOneCheckSparesAnothersOrphansUnderGVisor(t *testing.T) {
	t.Parallel()
	r := startInGVisor(t, rig.Drainit(), "--health-addr", "8081", "--check-interval", "20ms", "--check-timeout", "1m", "--live-check", "exec:true",
		"--live-check", `exec:sh -c '(sh -c "sleep 1; echo > /tmp/survived" &) | cat; sleep 1000'`,
		"sh", "-c", "until [ -e /tmp/survived ]; do sleep 0.1; done")
	r.Exits(0)
}

func TestRootsDaemonDelaysNoStopUnderGVisor(t *testing.T) {
	t.Parallel()
	r := startInGVisor(t, rig.Drainit(), "--pre-start", "sh -c '(setsid sleep 1000 &)'", "--user", "1234", "sh", "-c", "kill $PPID; exec sleep 1000")
	r.Exits(143)
	r.Err.Has("which a hook left")
}

func TestBackgroundCrashIsWarnedOfUnderGVisor(t *testing.T) {
	t.Parallel()
	r := startInGVisor(t, rig.Drainit(), "sh", "-c", `(sh -c 'sleep 10; exit 3' &); sleep 1000`)
	rig.Equal(t, "exit code", r.Event("orphan_failed").ExitCode, 3)
}
