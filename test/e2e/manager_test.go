package e2e

import (
	"net"
	"path/filepath"
	"strings"
	"testing"

	"github.com/drainit/drainit/test/rig"
)

// underManager starts the puppet below drainit, and returns what their service manager hears.
func underManager(t *testing.T, args flags, env ...string) (*rig.Run, *rig.Output) {
	t.Helper()
	address := &net.UnixAddr{Net: "unixgram", Name: filepath.Join(rig.Dir(t), "manager")}
	conn, err := net.ListenUnixgram("unixgram", address)
	rig.Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	heard := rig.Watch(t, conn)
	return obeying(t, rig.Spec{Env: append(env, "NOTIFY_SOCKET="+address.Name), Args: args}), heard
}

func TestManagerHearsReadyWhenTheServiceIs(t *testing.T) {
	t.Parallel()
	for name, args := range map[string]flags{
		"no flags": nil, "endpoints": {"--health-addr", rig.Port()}, "ready check": {"--ready-check", "notify"},
		"heartbeat": {"--heartbeat", "notify", "--heartbeat-age", "1h", "--stop-if-unhealthy"},
	} {
		parallel(t, name, func(t *testing.T) {
			// drainit's own messages arrive in order, so this shows all that it had sent before.
			r, heard := underManager(t, args)
			r.Stops(143)
			heard.Await("STOPPING=1")
			heard.Lacks("READY=1")

			r, heard = underManager(t, args)
			order(r, "notify READY=1")
			heard.Await("READY=1")
			r.Stops(143)
			heard.Await("STOPPING=1")
			rig.Equal(t, "times that it heard READY=1", heard.Count("READY=1"), 1)
		})
	}
}

func TestManagerHearsReadyFromTheChecks(t *testing.T) {
	t.Parallel()
	_, heard := underManager(t, flags{"--ready-check", "none"})
	heard.Await("READY=1")

	port := rig.Port()
	r, heard := underManager(t, nil, "PORT="+port)
	order(r, "notify STATUS=loading")
	heard.Await("loading")
	heard.Lacks("READY=1")
	order(r, "listen tcp :"+port)
	heard.Await("READY=1")
}

func TestManagerWatchdogIsFedWhileTheHeartbeatHolds(t *testing.T) {
	t.Parallel()
	port := rig.Port()
	r, heard := underManager(t, quickChecks(port, "--heartbeat", "notify", "--heartbeat-age", "1h"), "WATCHDOG_USEC=20000", "WATCHDOG_PID=1")
	heard.AwaitCount("WATCHDOG=1", 5)
	order(r, "notify WATCHDOG=trigger READY=1") // the second is passed on, and marks the moment
	heard.Await("READY=1")
	rig.Eventually(t, "many of the watchdog's periods", func() bool { return metric(port, "drainit_uptime_seconds") >= 1 })
	r.Stops(143)
	heard.Await("STOPPING=1")
	if _, after, _ := strings.Cut(heard.String(), "READY=1"); strings.Contains(after, "WATCHDOG=1") {
		t.Fatalf("after the failure it heard %q", after)
	}

	_, heard = underManager(t, flags{"--heartbeat", "beat", "--heartbeat-age", "1h"}, "WATCHDOG_USEC=20000")
	heard.AwaitCount("WATCHDOG=1", 2)
}

func TestManagerWatchdogIsOtherwiseTheServicesToFeed(t *testing.T) {
	t.Parallel()
	for _, args := range []flags{nil, {"--ready-check", "notify"}} {
		r, heard := underManager(t, args, "WATCHDOG_USEC=1000", "WATCHDOG_PID=1")
		rig.Equal(t, "WATCHDOG_USEC", order(r, "env WATCHDOG_USEC"), "1000")
		order(r, "notify WATCHDOG=1")
		order(r, "notify WATCHDOG=trigger")
		r.Stops(143)
		heard.Await("STOPPING=1")
		heard.Has("WATCHDOG=1", "WATCHDOG=trigger")
		rig.Equal(t, "times that it was fed", heard.Count("WATCHDOG=1"), 1)
	}
}

func TestManagerNamesPassToTheService(t *testing.T) {
	t.Parallel()
	notFor(t, "arm64")
	run := func(env flags, args ...string) string {
		r := rig.Start(t, rig.Spec{Env: append(env, "LISTEN_FDS=1", "WATCHDOG_USEC=1000000"), Program: "puppet",
			Args: append(flags{"manage", "drainit"}, with(args, "puppet", "managed")...)})
		r.Exits(0)
		return r.Out.String()
	}
	const all = "LISTEN_PID true\nLISTEN_PIDFDID true\nWATCHDOG_PID true\n"
	rig.Equal(t, "those that named drainit", run(nil), all)
	rig.Equal(t, "those that named another process", run(flags{"LISTEN_PID=77", "LISTEN_PIDFDID=1", "WATCHDOG_PID=77"}), strings.ReplaceAll(all, "true", "false"))
	rig.NeedRoot(t)
	rig.Equal(t, "after the user drop", run(nil, "--user", "1000"), all)
}
