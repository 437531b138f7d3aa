package e2e

import (
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/drainit/drainit/test/rig"
)

func listenOn(t *testing.T, address string) {
	t.Helper()
	l, err := net.Listen("tcp", address)
	rig.Must(t, err)
	t.Cleanup(func() { _ = l.Close() })
}

func TestTargetConnectionURLsAreWaitedFor(t *testing.T) {
	t.Parallel()
	const host = "127.0.12.1" // no other test uses it, so the default ports are free
	port := rig.Port()
	r := rig.Start(t, rig.Spec{Env: flags{"DATABASE_URL=postgres://app:hunter2/x@" + host + "/app?sslmode=disable"}, Args: with(flags{
		"-v", "--wait-for", "${DATABASE_URL}", "--wait-for", "redis://:hunter2@" + host, "--wait-for", host + ":" + port,
		"--wait-for", "mongodb://app:hunter2@" + host + ":1," + host + "/app",
	}, "echo", "started")})
	rig.InOrder(t, r.Event("waiting_for").Message, "${DATABASE_URL}", "redis://...@"+host, "connection refused")
	for _, port := range []string{"5432", "6379", "27017", port} {
		r.Out.Lacks("started")
		listenOn(t, host+":"+port)
	}
	r.Exits(0)
	r.Out.Has("started")
	r.Err.Lacks("hunter2")
}

func TestTargetHTTPSendsItsLoginAndHeaders(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != "app" || password != "hunter2@" {
			w.WriteHeader(http.StatusUnauthorized)
		} else if r.Host != "app.example" {
			w.WriteHeader(http.StatusBadRequest)
		}
	}))
	defer server.Close()
	url, header := "http://app:hunter2%40@"+server.Listener.Addr().String(), flags{"--check-header", "Host: ${SITE}"}
	env, port := flags{"SITE=app.example", "DRAINIT_CHECK_TIMEOUT=1m"}, rig.Port()

	r := obeying(t, rig.Spec{Env: env, Args: append(header, "-v", "--health-addr", port, "--wait-for", url, "--ready-check", url)})
	rig.AwaitStatus(t, port, "/ready", 200)
	r.Err.Lacks("hunter2")
	rig.Start(t, rig.Spec{Env: env, Args: slices.Concat(flags{"probe", url}, header)}).Exits(0)
	r = rig.Start(t, rig.Spec{Env: env, Args: flags{"probe", url}})
	r.Exits(1)
	r.Err.Has("HTTP status 400")
	r.Err.Lacks("hunter2")
}

func TestTargetErrorsShowNoPassword(t *testing.T) {
	t.Parallel()
	for says, args := range map[string]flags{
		"%3F":            {"--wait-for", "postgres://app:hunter2?@db/x"},
		"no TLS":         {"--wait-for", "https://db/?token=hunter2"},
		"not a number":   {"--wait-for", "app:hunter2@db:x"},
		"${BAD}":         {"--wait-for", "${BAD}"},
		"NAME: VALUE":    {"--check-header", "Bearer hunter2"},
		"line break":     {"--check-header", "A: hunter2\r\nB: c"},
		"X-Token":        {"--check-header", "X-Token: ${LINES}", "--wait-for", "http://localhost:1"},
		"cannot use mys": {"--wait-for", `exec:sh -c 'echo "cannot use $0"; exit 1' ${BAD}`, "--wait-timeout", "2s"},
	} {
		parallel(t, says, func(t *testing.T) {
			r := rig.Start(t, rig.Spec{Env: flags{"BAD=mysql://app:hunter2@db:x/", "LINES=hunter2\nB: c"}, Args: with(args, "true")})
			r.Exits(125)
			r.Err.Has(says)
			r.Err.Lacks("hunter2")
		})
	}
}

func TestTargetExecKeepsAValueAsOneArgument(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Spec{Env: flags{"V=a b; $(c)"}, Args: flags{
		"probe", "--check-timeout", "1m", `exec:sh -c 'printf "[%s]" "$@"; exit 1' sh ${V} '${V}' ${NONE:-d}`,
	}})
	r.Exits(1)
	r.Err.Has("[a b; $(c)][${V}][d]")
}

// nameserver listens at an address, and if it is alive says that every name is 127.0.0.1.
func nameserver(t *testing.T, ip string, alive bool) {
	t.Helper()
	conn, err := net.ListenPacket("udp", ip+":53")
	rig.Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	go func() {
		const headerSize, typeA = 12, 1
		for query := make([]byte, 1500); alive; {
			_, from, err := conn.ReadFrom(query)
			if err != nil {
				return
			}
			end := headerSize + slices.Index(query[headerSize:], 0) + 5 // the name, its type and its class
			reply := slices.Concat(query[:2], []byte{0x81, 0x80, 0, 1, 0, 0, 0, 0, 0, 0}, query[headerSize:end])
			if query[end-3] == typeA {
				reply[7] = 1
				reply = append(reply, 0xc0, headerSize, 0, typeA, 0, 1, 0, 0, 0, 0, 0, 4, 127, 0, 0, 1)
			}
			_, _ = conn.WriteTo(reply, from)
		}
	}()
}

func TestTargetBehindADeadNameserver(t *testing.T) {
	t.Parallel()
	notFor(t, "arm64")
	rig.Need(t, "mount")
	nameserver(t, "127.0.53.1", false)
	nameserver(t, "127.0.53.2", true)
	app, port := rig.Port(), rig.Port()
	listenOn(t, "127.0.0.1:"+app)
	start := func(options string, args flags) *rig.Run {
		file := rig.WriteFile(t, rig.Dir(t), "resolv.conf", "nameserver 127.0.53.1\nnameserver 127.0.53.2\n"+options, 0o644)
		return rig.Start(t, rig.Spec{Program: "sh", Args: append(flags{"-c", `mount --bind "$0" /etc/resolv.conf && exec drainit "$@"`, file}, args...)})
	}
	target := "tcp://db.test:" + app
	wait := start("", with(flags{"--wait-for", target}, "echo", "started"))

	// Each look-up outlasts several tries of this check, which must pass at every one all the same.
	check := start("options timeout:1\n", with(flags{"--health-addr", port, "--ready-check", target, "--check-timeout", "400ms", "--check-interval", "50ms"}, "sleep", "1000"))
	rig.Eventually(t, "sixty passes", func() bool { return metric(port, `drainit_check_runs_total{check="ready-1",result="pass"}`) >= 60 })
	rig.Equal(t, "changes of readiness", strings.Count(check.Err.String(), "readiness_changed"), 1)

	wait.Exits(0)
	wait.Out.Has("started")
}
