package e2e

import (
	"bufio"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/drainit/drainit/test/rig"
)

// metric returns the value of a series, or -1.
func metric(port, series string) int {
	_, rest, found := strings.Cut(rig.Get(port, "/metrics").Body, "\n"+series+" ")
	value, _, _ := strings.Cut(rest, "\n")
	if n, err := strconv.Atoi(value); found && err == nil {
		return n
	}
	return -1
}

type status struct {
	Phase       string
	Ready, Live bool
	TimeLeft    *int `json:"time_left_ms"`
	Holds       int
	Holders     []struct{ PID int }
	Checks      []struct {
		Name, Kind string
		Passing    bool
	}
}

func getStatus(t *testing.T, port string) (s status) {
	t.Helper()
	rig.Must(t, json.Unmarshal([]byte(rig.AwaitStatus(t, port, "/status", 200)), &s))
	return s
}

func endpoints(t *testing.T, port string, ready, live, startup int) {
	t.Helper()
	for path, want := range map[string]int{"/ready": ready, "/readyz": ready, "/live": live, "/livez": live, "/healthz": live, "/startup": startup} {
		rig.Equal(t, path, rig.Get(port, path).Status, want)
	}
}

func TestHealthThroughALife(t *testing.T) {
	t.Parallel()
	port, dir := rig.Port(), rig.Dir(t)
	r := rig.Start(t, rig.Spec{Dir: dir, Args: with(flags{
		"--health-addr", port, "--drain-delay", "1h", "-t", "2h", "--hook-timeout", "none",
		"--pre-start", "sh -c 'echo hook; read go'", "--post-stop", "sh -c 'echo after; until [ -e end ]; do sleep 0.02; done'",
	}, "puppet", "signals", "USR2")})

	r.Out.Await("hook")
	endpoints(t, port, 503, 200, 503)
	rig.Equal(t, "reason", rig.Get(port, "/ready").Body, "starting: running pre-start hook 1 of 1\n")

	r.Tell("")
	r.Out.Await("listening")
	endpoints(t, port, 200, 200, 200)
	if s := getStatus(t, port); s.Phase != "running" || !s.Ready || !s.Live || s.TimeLeft != nil {
		t.Fatalf("status while running: %+v", s)
	}
	r.Signal(syscall.SIGHUP)
	r.Out.Await("got HUP")
	rig.Equal(t, "forwarded", metric(port, "drainit_signals_forwarded_total"), 1)

	r.Signal(syscall.SIGTERM)
	r.Event("shutdown_requested")
	endpoints(t, port, 503, 200, 200)
	if s := getStatus(t, port); s.Phase != "draining" || s.Ready || s.TimeLeft == nil || *s.TimeLeft > 7_200_000 {
		t.Fatalf("status while draining: %+v", s)
	}
	rig.Equal(t, "phase", metric(port, `drainit_phase{phase="draining"}`), 1)
	r.Out.Lacks("got TERM")

	r.Signal(syscall.SIGINT)
	r.Out.Await("got TERM")
	endpoints(t, port, 503, 200, 200)

	r.Signal(syscall.SIGUSR2)
	r.Out.Await("after")
	endpoints(t, port, 503, 503, 200)
	rig.WriteFile(t, dir, "end", "", 0o644)
	r.Exits(0)
	r.Err.Has(`"ready":true`, "shutdown_requested", `"ready":false`, "stop_signal_sent", `"live":false`, "shutdown_complete")
}

func TestHealthLiveUntil(t *testing.T) {
	t.Parallel()
	for point, want := range map[string][2]int{"stop-request": {503, 503}, "Stop-Signal": {200, 503}, "exit": {200, 200}} {
		port := rig.Port()
		r := listener(t, flags{"--health-addr", port, "--drain-delay", "1h", "--live-until", point})
		r.Signal(syscall.SIGINT)
		r.Event("shutdown_requested")
		rig.Equal(t, point+" in the delay", rig.Get(port, "/live").Status, want[0])
		r.Signal(syscall.SIGINT)
		r.Out.Await("got INT")
		rig.Equal(t, point+" after the signal", rig.Get(port, "/live").Status, want[1])
	}
}

func needIPv6(t *testing.T) {
	t.Helper()
	l, err := net.Listen("tcp", "[::1]:0")
	if err != nil {
		rig.Skip(t, "IPv6")
	}
	rig.Must(t, l.Close())
}

func TestHealthAddresses(t *testing.T) {
	t.Parallel()
	needIPv6(t)
	for form, want := range map[string][2]bool{
		"P": {true, true}, ":P\r": {true, true}, "127.0.0.1:P": {true, false}, "[::1]:P": {false, true}, "${NONE:-P}": {true, true},
	} {
		port := rig.Port()
		listener(t, flags{"--health-addr", strings.Replace(form, "P", port, 1)})
		for i, host := range []string{"127.0.0.1", "[::1]"} {
			conn, err := net.Dial("tcp", host+":"+port)
			if rig.Equal(t, form+" at "+host, err == nil, want[i]); err == nil {
				rig.Must(t, conn.Close())
			}
		}
	}
}

func TestHealthSpeaksHTTP(t *testing.T) {
	t.Parallel()
	port := rig.Port()
	listener(t, flags{"--health-addr", port})
	const end = " HTTP/1.1\r\nHost: x\r\n\r\n"
	for request, want := range map[string]int{
		"GET /ready" + end:                 200,
		"HEAD /ready" + end:                200,
		"GET /ready?verbose=1&x=/y" + end:  200,
		"GET http://x:1/live" + end:        200,
		"GET /ready HTTP/1.0\r\n\r\n":      200,
		"GET /ready HTTP/1.0\n\n":          200,
		"OPTIONS / HTTP/1.0\r\n\r\n":       200,
		"GET /" + end:                      404,
		"GET /readyzzzzzzzzzzzzzzzz" + end: 404,
		"DELETE /ready" + end:              405,
		"POST /ready HTTP/1.1\r\nContent-Length: 30000\r\n\r\n" + strings.Repeat("x", 30000): 405,
		"GET /ready HTTP/1.1\r\nX: " + strings.Repeat("x", 8000) + "\r\n\r\n":                200,
		"GET /ready HTTP/1.1\r\nX: " + strings.Repeat("x", 8200) + "\r\n\r\n":                431,
		"GET /ready HTTP/1.1\r\nno colon\r\n\r\n":                                            400,
		"\x16\x03\x01\x02\x00":             400,
		"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n": 505,
	} {
		for _, piece := range []int{len(request), 7} {
			conn, err := net.Dial("tcp", "127.0.0.1:"+port)
			rig.Must(t, err)
			for rest := request; rest != ""; rest = rest[min(piece, len(rest)):] {
				_, err := io.WriteString(conn, rest[:min(piece, len(rest))])
				rig.Must(t, err)
			}
			method, _, _ := strings.Cut(request, " ")
			reader := bufio.NewReader(conn)
			response, err := http.ReadResponse(reader, &http.Request{Method: method})
			rig.Must(t, err)
			_, err = io.ReadAll(response.Body)
			rig.Must(t, err)
			rig.Must(t, response.Body.Close())
			extra, err := io.ReadAll(reader)
			rig.Must(t, err)
			rig.Equal(t, "status of "+request[:min(len(request), 40)], response.StatusCode, want)
			rig.Equal(t, "bytes after the reply", string(extra), "")
			rig.Equal(t, "Allow is sent", response.Header.Get("Allow") != "", want == 405 || method == "OPTIONS")
			rig.Must(t, conn.Close())
		}
	}
}

func TestHealthShowsNothingPrivate(t *testing.T) {
	t.Parallel()
	port := rig.Port()
	r := rig.Start(t, rig.Spec{Env: flags{"TOKEN=hidden-value"}, Args: with(flags{
		"-v", "--health-addr", port, "--ready-check", "exec:sh -c 'echo private-output; exit 1' hidden-argument",
		"--ready-check", "http://127.0.0.1:1/private-path/${TOKEN}?key=hidden-query",
	}, "puppet", "signals", "hidden-service-argument")})
	r.Err.Await("private-output")
	for _, path := range []string{"/ready", "/live", "/startup", "/status", "/metrics"} {
		if body := rig.Get(port, path).Body; strings.Contains(body, "private") || strings.Contains(body, "hidden") {
			t.Errorf("%s shows too much: %s", path, body)
		}
	}
	r.Err.Lacks("hidden")
}

func TestHealthPortInUse(t *testing.T) {
	t.Parallel()
	port := rig.Port()
	listener(t, flags{"--health-addr", port})
	r := rig.Drain(t, "--health-addr", port, "echo", "started")
	r.Exits(125)
	r.Err.Has("address already in use", "choose another port")
	r.Out.Lacks("started")
}

func TestHealthSecondDrainitRunsItsCommand(t *testing.T) {
	t.Parallel()
	notFor(t, "arm64")
	rig.Need(t, "nsenter")
	port := rig.Port()
	env := flags{"DRAINIT_HEALTH_ADDR=:" + port, "DRAINIT_READY_CHECK=file:/"}
	r := rig.Start(t, rig.Spec{Env: env, Args: with(nil, "sh", "-c", "drainit -- echo below; drainit --health-addr "+port+" -- true; echo flag $?; exec sleep 1000")})
	r.Out.Await("flag ")
	r.Out.Has("below\n", "flag 125")

	entered := rig.Start(t, rig.Spec{NotPID1: true, Env: env, Program: "nsenter", Args: flags{"-t", strconv.Itoa(r.PID()), "-p", "-m", "drainit", "--", "sh", "-c", "exit 7"}})
	entered.Exits(7)
	rig.Equal(t, "its log", entered.Err.String(), "")
	rig.AwaitStatus(t, port, "/ready", 200)

	notFor(t, "plain", "race") // they need a libc
	// Another container of the pod has another root, and must not be left without its probes.
	sibling := rig.Start(t, rig.Spec{NotPID1: true, Env: env, Program: rig.Need(t, "chroot"), Args: flags{rig.Bin, "/drainit", "--", "/puppet", "obey"}})
	sibling.Exits(125)
	sibling.Err.Has("address already in use")
}

func TestHealthInheritedPortThatAnotherProgramHas(t *testing.T) {
	t.Parallel()
	port := rig.Port()
	listenOn(t, ":"+port)
	env := flags{"DRAINIT_HEALTH_ADDR=:" + port, "DRAINIT_LIVE_CHECK=file:/"}
	rig.Start(t, rig.Spec{NotPID1: true, Env: env, Args: flags{"true"}}).Exits(125)
	rig.Start(t, rig.Spec{Env: env, Args: flags{"--health-addr", "None", "true"}}).Exits(0)
	rig.Start(t, rig.Spec{Env: flags{"DRAINIT_HEALTH_ADDR=none\r"}, Args: flags{"true"}}).Exits(0)
	rig.NeedRoot(t)
	rig.Start(t, rig.Spec{Env: env, Args: flags{"--health-addr", "none", "--user", "1000", "true"}}).Exits(0)
}

func TestHealthProbeCommand(t *testing.T) {
	t.Parallel()
	port := rig.Port()
	probe := func(want int, says string, args ...string) {
		t.Helper()
		p := rig.Start(t, rig.Spec{Env: flags{"DRAINIT_HEALTH_ADDR=:" + port, "DRAINIT_CHECK_TIMEOUT=1m"}, Args: append(flags{"probe"}, args...)})
		p.Exits(want)
		p.Err.Has(says)
	}
	probe(1, "connection refused")
	r := listener(t, flags{"--health-addr", port, "--drain-delay", "1h"})
	probe(0, "")
	probe(0, "", "tcp://localhost:"+port)
	probe(0, "", "exec:true")
	probe(1, "HTTP status 404", "http://localhost:"+port+"/nothing")
	probe(1, "exited with code 2: why", "exec:sh -c 'echo why; exit 2'")
	probe(1, "timed out", "exec:sleep 1000", "--check-timeout", "50ms")
	r.Signal(syscall.SIGTERM)
	r.Event("shutdown_requested")
	probe(1, "shutting down", "ready")
	probe(0, "", "LIVE")
}
