package e2e

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/drainit/drainit/test/rig"
)

func obeying(t *testing.T, spec rig.Spec) *rig.Run {
	t.Helper()
	spec.Args = with(spec.Args, "puppet", "obey")
	r := rig.Start(t, spec)
	r.Out.Await("obeying")
	return r
}

// order has the puppet do something, and returns its answer.
func order(r *rig.Run, line string) string {
	verb, _, _ := strings.Cut(line, " ")
	before := r.Out.Count(verb + ": ")
	r.Tell(line)
	r.Out.AwaitCount(verb+": ", before+1)
	text := r.Out.String()
	answer, _, _ := strings.Cut(text[strings.LastIndex(text, verb+": ")+len(verb)+2:], "\n")
	return answer
}

func quickChecks(port string, more ...string) flags {
	return append(flags{"--health-addr", port, "--check-interval", "20ms", "--check-timeout", "1m"}, more...)
}

func TestCheckEveryKindDecidesReadiness(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ check, listen, reason string }{
		"tcp":                           {"tcp://localhost:${PORT}", "tcp 127.0.0.1:P", "connection refused"},
		"unix":                          {"unix:thing", "unix thing", "no such file"},
		"abstract":                      {"unix:@drainit-test", "unix @drainit-test", "connection refused"},
		"file":                          {"FILE:thing", "unix thing", "no such file"},
		"exec":                          {"exec:test -S thing", "unix thing", "exited with code 1"},
		"$PORT":                         {"", "tcp :P", "connection refused"},
		"$PORT, not bound to localhost": {"", "tcp 127.0.0.2:P", "connection refused"},
	} {
		parallel(t, name, func(t *testing.T) {
			port, app := rig.Port(), rig.Port()
			spec := rig.Spec{Dir: rig.Dir(t), Env: flags{"PORT=" + app, "DRAINIT_READY_CHECK=" + c.check}, Args: quickChecks(port)}
			r := obeying(t, spec)
			endpoints(t, port, 503, 200, 503)
			order(r, "listen "+strings.Replace(c.listen, "P", app, 1))
			rig.AwaitStatus(t, port, "/ready", 200)
			order(r, "unlisten")
			rig.InOrder(t, rig.AwaitStatus(t, port, "/ready", 503), "check ready-1")
			endpoints(t, port, 503, 200, 200)
			r.Err.Await(`"ready":false`)
			rig.InOrder(t, r.Events("readiness_changed")[1].Reason, c.reason)
		})
	}
}

func TestCheckHTTP(t *testing.T) {
	t.Parallel()
	port, app := rig.Port(), rig.Port()
	url := "http://localhost:" + app + "/?status="
	r := rig.Drain(t, with(quickChecks(port, "--ready-check", url+"302", "--ready-check", url+"103", "--live-check", url+"500"),
		"puppet", "serve", ":"+app)...)
	rig.InOrder(t, r.Event("liveness_changed").Reason, "HTTP status 500")
	endpoints(t, port, 200, 503, 200)
	if failures := metric(port, `drainit_check_runs_total{check="live-1",result="fail"}`); failures < 3 {
		t.Fatalf("liveness flipped after %d failures", failures)
	}
}

func TestCheckNoneAndOwnPort(t *testing.T) {
	t.Parallel()
	port := rig.Port()
	obeying(t, rig.Spec{Env: flags{"PORT=" + port}, Args: flags{"--health-addr", port}})
	rig.Equal(t, "checks", len(getStatus(t, port).Checks), 0)
	port = rig.Port()
	obeying(t, rig.Spec{Env: flags{"PORT=1"}, Args: flags{"--health-addr", port, "--ready-check", "none"}})
	endpoints(t, port, 200, 200, 200)
}

func TestCheckLivenessCountsOnlyOnceReady(t *testing.T) {
	t.Parallel()
	port, dir := rig.Port(), rig.Dir(t)
	obeying(t, rig.Spec{Dir: dir, Args: quickChecks(port, "--ready-check", "file:up", "--live-check", "file:never")})
	rig.Eventually(t, "ten ready checks", func() bool { return metric(port, `drainit_check_runs_total{check="ready-1",result="fail"}`) >= 10 })
	endpoints(t, port, 503, 200, 503)
	rig.WriteFile(t, dir, "up", "", 0o644)
	rig.AwaitStatus(t, port, "/live", 503)
	rig.WriteFile(t, dir, "never", "", 0o644)
	rig.AwaitStatus(t, port, "/live", 200)
}

func TestCheckThatHangsIsKilledWithAllItStarted(t *testing.T) {
	t.Parallel()
	rig.Need(t, "setsid")
	port := rig.Port()
	r := rig.Drain(t, with(flags{"--health-addr", port, "--check-timeout", "150ms", "--check-interval", "1ms",
		"--ready-check", "exec:sh -c '(setsid sleep 1000 &); sleep 1000 & sleep 1000'"}, "sh", "-c", "puppet worker -drain 100ms; :")...)
	r.Out.Await("worker ready")
	rig.Eventually(t, "ten timeouts", func() bool { return metric(port, `drainit_check_runs_total{check="ready-1",result="fail"}`) >= 10 })
	if tree := descendants(t, r); len(tree) > 2+2*5 { // the service, one check, and one that is dying
		t.Fatalf("checks have piled up: %d processes", len(tree))
	}
	r.Stops(143)
	r.Out.Has("worker done")
}

func TestCheckThatHangsDelaysNoStop(t *testing.T) {
	t.Parallel()
	port := rig.Port()
	r := listener(t, flags{"--health-addr", port, "--check-timeout", "1h", "--ready-check", "exec:sleep 1000"}, "TERM")
	awaitProcess(t, r, "sleep")
	endpoints(t, port, 503, 200, 503)
	r.Stops(0)
}

func TestCheckHeartbeatFile(t *testing.T) {
	t.Parallel()
	port, dir := rig.Port(), rig.Dir(t)
	r := obeying(t, rig.Spec{Dir: dir, Args: flags{"--health-addr", port, "--heartbeat", "beat", "--heartbeat-age", "200ms"}})
	beat := rig.WriteFile(t, dir, "beat", "", 0o644)
	rig.AwaitStatus(t, port, "/live", 503)
	rig.Eventually(t, "a beat to count", func() bool {
		rig.Must(t, os.Chtimes(beat, time.Now(), time.Now()))
		return rig.Get(port, "/live").Status == 200
	})
	r.Err.Await(`"live":true`)
}

func TestCheckHeartbeatDoesNotAgeWhilePaused(t *testing.T) {
	t.Parallel()
	port := rig.Port()
	const looks = `drainit_check_runs_total{check="live-1",result="fail"}`
	r := obeying(t, rig.Spec{Args: quickChecks(port, "--heartbeat", "notify", "--heartbeat-age", "3s")})
	order(r, "notify WATCHDOG=1")
	r.Signal(syscall.SIGSTOP)
	time.Sleep(3200 * time.Millisecond) // the pause is what is being tested
	r.Signal(syscall.SIGCONT)
	before := metric(port, looks)
	rig.Eventually(t, "a look at the heartbeat", func() bool { return metric(port, looks) > before })
	rig.Equal(t, "/live", rig.Get(port, "/live").Status, 200)
}

func TestCheckHeartbeatIsArmedDespiteAnInheritedPort(t *testing.T) {
	t.Parallel()
	for _, heartbeat := range []string{"notify", "never-touched"} {
		r := obeying(t, rig.Spec{Env: flags{"PORT=" + rig.Port()}, Args: flags{"--stop-if-unhealthy", "--heartbeat", heartbeat, "--heartbeat-age", "1s"}})
		if code := r.Wait(); code == 0 {
			t.Fatal("it exited 0")
		}
		rig.InOrder(t, r.Event("liveness_changed").Reason, "heartbeat")
	}
}

func TestCheckLivenessStillWaitsForAServerThatIsLoading(t *testing.T) {
	t.Parallel()
	for name, args := range map[string]flags{
		"guessed port": {"--live-check", ":${PORT}"},
		"named port":   {"--ready-check", ":${PORT}", "--heartbeat", "never-touched", "--heartbeat-age", "10ms"},
	} {
		parallel(t, name, func(t *testing.T) {
			port := rig.Port()
			obeying(t, rig.Spec{Env: flags{"PORT=" + rig.Port()}, Args: quickChecks(port, args...)})
			rig.Eventually(t, "ten ready checks", func() bool { return metric(port, `drainit_check_runs_total{check="ready-1",result="fail"}`) >= 10 })
			endpoints(t, port, 503, 200, 503)
		})
	}
}

func TestCheckStopIfUnhealthy(t *testing.T) {
	t.Parallel()
	dir := rig.Dir(t)
	alive := rig.WriteFile(t, dir, "alive", "", 0o644)
	r := rig.Drain(t, "--stop-if-unhealthy", "--live-check", "file:"+alive, "--check-interval", "10ms", "--check-timeout", "1m", "puppet", "worker", "-drain", "10ms")
	r.Out.Await("worker ready")
	rig.Must(t, os.Remove(alive))
	r.Exits(1)
	r.Out.Has("worker done")
	rig.Equal(t, "timeout", r.Event("shutdown_requested").Timeout, 10_000)
}

func TestNotify(t *testing.T) {
	t.Parallel()
	for prefix, readOnly := range map[string]bool{"/": false, "@": true} {
		port := rig.Port()
		r := obeying(t, rig.Spec{Setup: rig.Setup{ReadOnly: readOnly}, Env: flags{"WATCHDOG_PID=1"},
			Args: flags{"--health-addr", port, "--ready-check", "notify", "--heartbeat", "notify", "--heartbeat-age", "1h"}})
		address := order(r, "env NOTIFY_SOCKET")
		rig.Equal(t, "kind of address", address[:1], prefix)
		rig.Equal(t, "WATCHDOG_USEC", order(r, "env WATCHDOG_USEC"), "3600000000")
		rig.Equal(t, "WATCHDOG_PID", order(r, "env WATCHDOG_PID"), "")

		stranger := obeying(t, rig.Spec{NotPID1: true, Env: flags{"NOTIFY_SOCKET=" + address}})
		order(stranger, "notify READY=1")
		order(r, "notify STATUS=READY=1")
		endpoints(t, port, 503, 200, 503)

		order(r, "notify STATUS=up READY=1")
		endpoints(t, port, 200, 200, 200)
		order(r, "notify WATCHDOG=trigger")
		endpoints(t, port, 200, 503, 200)
		r.Stops(143)
		if _, err := os.Stat(address); err == nil {
			t.Fatal("the socket was left behind")
		}
	}
}

func TestNotifyBelievesNoSiblingWhenNotPID1(t *testing.T) {
	t.Parallel()
	port := rig.Port()
	r := obeying(t, rig.Spec{NotPID1: true, Args: flags{"--health-addr", port, "--ready-check", "notify"}})
	order(obeying(t, rig.Spec{NotPID1: true, Env: flags{"NOTIFY_SOCKET=" + order(r, "env NOTIFY_SOCKET")}}), "notify READY=1")
	endpoints(t, port, 503, 200, 503)
	order(r, "notify READY=1")
	endpoints(t, port, 200, 200, 200)
}

func TestNotifyIsOptIn(t *testing.T) {
	t.Parallel()
	r := obeying(t, rig.Spec{Args: flags{"--health-addr", rig.Port()}})
	rig.Equal(t, "NOTIFY_SOCKET", order(r, "env NOTIFY_SOCKET"), "")
}

// hungMount returns a directory in which every look-up hangs: a FUSE mount that nobody serves.
func hungMount(t *testing.T) string {
	t.Helper()
	rig.NeedRoot(t)
	device, err := unix.Open("/dev/fuse", unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		rig.Skip(t, "/dev/fuse")
	}
	dir := rig.Dir(t)
	rig.Must(t, unix.Mount("hung", dir, "fuse", 0, fmt.Sprintf("fd=%d,rootmode=40000,user_id=0,group_id=0", device)))
	t.Cleanup(func() {
		_ = unix.Close(device)
		_ = unix.Unmount(dir, unix.MNT_DETACH)
	})
	return dir
}

func TestCheckOnAHungMountBlocksNothing(t *testing.T) {
	t.Parallel()
	path := hungMount(t) + "/thing"
	for _, check := range []flags{{"--live-check", "unix:" + path}, {"--live-check", "file:" + path}, {"--heartbeat", path, "--heartbeat-age", "50ms"}} {
		port := rig.Port()
		r := listener(t, append(flags{"--health-addr", port, "--check-interval", "10ms", "--check-timeout", "10ms"}, check...), "TERM")
		rig.InOrder(t, r.Event("liveness_changed").Reason, "the previous try has not ended")
		endpoints(t, port, 200, 503, 200)
		r.Stops(0)
	}
}

func TestCheckLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	rig.Need(t, "setsid")
	for name, script := range map[string]string{
		"in its group": "sleep 1000 &", "in a session": "setsid sleep 1000 & sleep 0.02", "as a daemon": `setsid sh -c "sleep 1000 & sleep 1000 &"`,
	} {
		parallel(t, name, func(t *testing.T) {
			port := rig.Port()
			r := rig.Drain(t, with(quickChecks(port, "--live-check", "exec:sh -c '"+script+"'"), "sh", "-c", "(setsid puppet signals &); exec puppet obey")...)
			r.Out.Await("listening")
			rig.Eventually(t, "twenty checks", func() bool { return metric(port, `drainit_check_runs_total{check="live-1",result="pass"}`) >= 20 })
			count := map[string]int{}
			for _, p := range descendants(t, r) {
				count[p.Name]++
			}
			// One check may be running and one dying. The service's own daemon is left alone.
			if count["sleep"] > 4 || count["puppet"] != 2 {
				t.Fatalf("the processes are %v", count)
			}
		})
	}
}
