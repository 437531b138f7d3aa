package e2e

import (
	"slices"
	"strconv"
	"syscall"
	"testing"

	"github.com/drainit/drainit/test/rig"
)

func asUser(uid int) flags {
	id := strconv.Itoa(uid)
	return flags{"setpriv", "--reuid", id, "--regid", id, "--clear-groups"}
}

// visit starts the puppet in the run's container and not below drainit, as docker exec does.
func visit(t *testing.T, r *rig.Run, uid int, env ...string) *rig.Run {
	t.Helper()
	visitor := rig.Start(t, rig.Spec{NotPID1: true, Env: env, Program: "nsenter",
		Args: slices.Concat(flags{"-t", strconv.Itoa(r.PID()), "-p", "-m"}, asUser(uid), flags{"puppet", "obey"})})
	visitor.Out.Await("obeying")
	return visitor
}

func needVisitors(t *testing.T) {
	t.Helper()
	rig.NeedRoot(t)
	rig.Need(t, "nsenter")
	rig.Need(t, "setpriv")
}

func TestPeerThatHasExitedIsKnownByItsUser(t *testing.T) {
	t.Parallel()
	needVisitors(t)
	for name, c := range map[string]struct{ drainit, service, sender, live int }{
		"drainit's user":                 {1000, 1000, 1000, 503},
		"the user that the service took": {0, 1000, 1000, 503},
		"another user":                   {1000, 1000, 2000, 200},
		"another user, below root":       {0, 1000, 2000, 200},
	} {
		parallel(t, name, func(t *testing.T) {
			port, command := rig.Port(), flags{"puppet", "obey"}
			if c.service != c.drainit {
				command = append(asUser(c.service), command...)
			}
			r := rig.Start(t, rig.Spec{Setup: rig.Setup{User: c.drainit}, Args: with(quickChecks(port, "--heartbeat", "notify", "--heartbeat-age", "1h"), command...)})
			r.Out.Await("obeying")
			sender := visit(t, r, c.sender, "NOTIFY_SOCKET="+order(r, "env NOTIFY_SOCKET"))

			r.Signal(syscall.SIGSTOP) // so that the sender is gone when its message is read
			order(sender, "post WATCHDOG=trigger")
			sender.Tell("exit 0")
			sender.Exits(0)
			r.Signal(syscall.SIGCONT)
			order(r, "notify STATUS=read")
			rig.Equal(t, "/live", rig.Get(port, "/live").Status, c.live)
		})
	}
}

func TestPeerThatIsNotTheServicesGetsNothing(t *testing.T) {
	t.Parallel()
	needVisitors(t)
	for name, c := range map[string]struct {
		proc    rig.Proc
		visitor int
	}{
		"the same user, traced": {"", 1000}, "hidepid": {rig.HiddenProc, 2000}, "no /proc": {rig.NoProc, 2000},
	} {
		parallel(t, name, func(t *testing.T) {
			port := rig.Port()
			// The service has left its group, and hidepid hides its parent.
			r := rig.Start(t, rig.Spec{Setup: rig.Setup{User: 1000, Proc: c.proc},
				Args: with(flags{"--holds", "--health-addr", port, "--ready-check", "notify"}, "puppet", "undumpable", "setsid", "-w", "puppet", "obey")})
			r.Out.Await("obeying")
			visitor := visit(t, r, c.visitor, "NOTIFY_SOCKET="+order(r, "env NOTIFY_SOCKET"), "DRAINIT_HOLD_SOCKET="+order(r, "env DRAINIT_HOLD_SOCKET"))
			order(visitor, "notify READY=1")
			rig.Equal(t, "the visitor's hold", order(visitor, "hold"), "denied")
			endpoints(t, port, 503, 200, 503)

			order(r, "notify READY=1")
			rig.Equal(t, "the service's hold", order(r, "hold"), "ok")
			endpoints(t, port, 200, 200, 200)
		})
	}
}
