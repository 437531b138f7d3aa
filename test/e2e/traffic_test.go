package e2e

import (
	"syscall"
	"testing"
	"time"

	"github.com/drainit/drainit/test/rig"
)

const (
	inAPod   = "KUBERNETES_SERVICE_HOST=kubernetes.invalid"
	moved    = "traffic has moved"
	notMoved = "no longer waiting for traffic to move"
)

// keepAsking requests a path every 20 ms for as long as more says, and returns
// the replies that were not 200.
func keepAsking(port, path string, more func() bool) (failed []rig.Reply) {
	for ; more(); time.Sleep(20 * time.Millisecond) {
		if reply := rig.Get(port, path); reply.Status != 200 {
			failed = append(failed, reply)
		}
	}
	return failed
}

// Not parallel: the kernel counts the connections of the whole network namespace.
func TestDelayLastsUntilTrafficHasMovedAndIgnoresProbes(t *testing.T) {
	app, health := rig.Port(), rig.Port()
	r := rig.Start(t, rig.Spec{Env: flags{inAPod}, Args: flags{"--health-addr", health, "puppet", "serve", ":" + app}})
	r.Out.Await("serving")
	rig.AwaitStatus(t, health, "/ready", 200)
	r.Signal(syscall.SIGTERM)
	until := time.Now().Add(1500 * time.Millisecond)
	rig.Equal(t, "failed requests", len(keepAsking(app, "/", func() bool { return time.Now().Before(until) })), 0)
	keepAsking(health, "/live", r.Running)
	r.Exits(143)
	r.Err.Has(moved, "stop_signal_sent")
	if elapsed := r.Event("shutdown_complete").Elapsed; elapsed < 2000 {
		t.Errorf("the stop took %d ms, with no quiet second after the traffic", elapsed)
	}
}

// An ingress opens no new connection. Not parallel, so that no other test's connections lengthen the delay.
func TestDelayLastsWhileAReusedConnectionCarriesRequests(t *testing.T) {
	app := rig.Port()
	r := rig.Start(t, rig.Spec{Env: flags{inAPod}, Args: flags{"puppet", "serve", ":" + app}})
	r.Out.Await("serving")
	proxy := connect(t, "127.0.0.1:"+app)
	r.Signal(syscall.SIGTERM)
	for range 10 {
		proxy.send("wait=250ms")
		proxy.served()
	}
	r.Exits(143)
	r.Err.Has(moved, "stop_signal_sent")
	rig.Equal(t, "result", resultOf(t, r), result{"drained", 0, 0})
}

func TestDelayIsBoundedWhenTrafficStays(t *testing.T) {
	t.Parallel()
	for timeout, limit := range map[string]string{"auto": "5s", "none": "5s", "8s": "4s"} {
		parallel(t, timeout, func(t *testing.T) {
			app := rig.Port()
			r := rig.Start(t, rig.Spec{Env: flags{inAPod}, Args: flags{"-t", timeout, "puppet", "serve", ":" + app}})
			r.Out.Await("serving")
			r.Signal(syscall.SIGTERM)
			keepAsking(app, "/", r.Running)
			r.Exits(143)
			r.Err.Has(notMoved+", after "+limit, "--drain-delay", "stop_signal_sent")
		})
	}
}

// A script that drops its privileges leaves descriptors that a container's root may not read.
func TestDelayAppliesToAServerOfAnotherUser(t *testing.T) {
	t.Parallel()
	rig.NeedRoot(t)
	r := rig.Start(t, rig.Spec{Setup: rig.Setup{ContainerCaps: true}, Env: flags{inAPod},
		Args: flags{rig.Need(t, "setpriv"), "--reuid", "1234", "puppet", "serve", ":" + rig.Port()}})
	r.Out.Await("serving")
	r.Stops(143)
	r.Err.Has("traffic", "stop_signal_sent")
}

func TestDelayIsZeroWhereNoTrafficCanMove(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		env    string
		flags  flags
		script string
	}{
		"elsewhere":                  {"A=", nil, "exec puppet serve :$0"},
		"turned off":                 {inAPod, flags{"--drain-delay", "0"}, "exec puppet serve :$0"},
		"on loopback":                {inAPod, nil, "exec puppet serve 127.0.0.1:$0"},
		"with no port but drainit's": {inAPod, flags{"--health-addr", rig.Port()}, "echo serving; exec sleep 1000"},
		"before it has been ready":   {inAPod, flags{"--health-addr", rig.Port(), "--ready-check", "file:/missing"}, "exec puppet serve :$0"},
	} {
		parallel(t, name, func(t *testing.T) {
			rig.Start(t, rig.Spec{Program: "puppet", Args: flags{"serve", ":" + rig.Port()}}).Out.Await("serving") // another container of the pod
			r := rig.Start(t, rig.Spec{Env: flags{c.env}, Args: with(c.flags, "sh", "-c", c.script, rig.Port())})
			r.Out.Await("serving")
			r.Stops(143)
			r.Err.Lacks(moved, notMoved)
		})
	}
}
