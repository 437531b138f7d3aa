package e2e

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/drainit/drainit/test/rig"
)

// keepAlive is one connection that carries several requests.
type keepAlive struct {
	t *testing.T
	net.Conn
	reader *bufio.Reader
}

func connect(t *testing.T, address string) keepAlive {
	t.Helper()
	conn, err := net.Dial("tcp", address)
	rig.Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return keepAlive{t, conn, bufio.NewReader(conn)}
}

func (c keepAlive) send(query string) {
	c.t.Helper()
	_, err := io.WriteString(c, "GET /?"+query+" HTTP/1.1\r\nHost: x\r\n\r\n")
	rig.Must(c.t, err)
}

func (c keepAlive) served() {
	c.t.Helper()
	response, err := http.ReadResponse(c.reader, nil)
	rig.Must(c.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	rig.Must(c.t, err)
	rig.Equal(c.t, "body", strings.TrimLeft(string(body), "."), "served")
}

func draining(t *testing.T, setup rig.Setup, more ...string) (*rig.Run, string) {
	t.Helper()
	app := rig.Port()
	r := rig.Start(t, rig.Spec{Setup: setup, Args: with(append(flags{"--drain-connections", app, "-t", "1h"}, more...), "puppet", "serve", ":"+app)})
	r.Out.Await("serving")
	return r, app
}

// With a timeout of an hour, the stop ends only if idle connections do not hold it.
func TestConnectionsInFlightFinishAndIdleOnesDoNotCount(t *testing.T) {
	t.Parallel()
	needIPv6(t)
	for name, inFlight := range map[string]func(keepAlive){
		"awaiting a reply":  func(c keepAlive) { c.send("wait=1500ms") },
		"receiving a reply": func(c keepAlive) { c.send("stream=1500ms") },
		"right behind another request": func(c keepAlive) {
			for range 20 {
				c.send("")
				c.served()
			}
			c.send("wait=1500ms")
		},
		"half closed": func(c keepAlive) {
			c.send("wait=1500ms")
			if tcp, is := c.Conn.(*net.TCPConn); is {
				rig.Must(c.t, tcp.CloseWrite())
			}
		},
	} {
		for _, host := range []string{"127.0.0.1:", "[::1]:"} {
			parallel(t, name+"/"+host, func(t *testing.T) {
				r, app := draining(t, rig.Setup{})
				connect(t, host+app) // never used
				for _, query := range []string{"", "wait=60ms"} {
					idle := connect(t, host+app)
					idle.send(query)
					idle.served()
				}
				busy := connect(t, host+app)
				inFlight(busy)
				r.Out.Await("slow request")
				r.Signal(syscall.SIGTERM)
				busy.served()
				r.Exits(143)
			})
		}
	}
}

func TestConnectionsWithAReplyInSlowPieces(t *testing.T) {
	t.Parallel()
	r, app := draining(t, rig.Setup{})
	busy := connect(t, "127.0.0.1:"+app)
	busy.send("stream=4s&pause=800ms")
	response, err := http.ReadResponse(busy.reader, nil)
	rig.Must(t, err)
	defer response.Body.Close()
	_, err = io.ReadFull(response.Body, make([]byte, 2))
	rig.Must(t, err)
	r.Signal(syscall.SIGTERM)
	rest, err := io.ReadAll(response.Body)
	rig.Must(t, err)
	rig.InOrder(t, string(rest), "served")
	r.Exits(143)
}

func TestConnectionsWithoutSockDiagCountEveryEstablishedOne(t *testing.T) {
	t.Parallel()
	r, app := draining(t, rig.Setup{NoDiag: true})
	idle := connect(t, "127.0.0.1:"+app)
	idle.send("")
	idle.served()
	r.Signal(syscall.SIGTERM)
	rig.InOrder(t, r.Event("still_waiting").Message, "1 connection on port "+app)
	rig.Must(t, idle.Close())
	r.Exits(143)
}

func TestConnectionsOfOwnChecksDoNotCount(t *testing.T) {
	t.Parallel()
	app := rig.Port()
	hang := "http://127.0.0.1:" + app + "/?wait=2h"
	r := rig.Drain(t, with(flags{"--drain-connections", app, "-t", "1h", "--health-addr", rig.Port(), "--check-timeout", "1h",
		"--ready-check", hang, "--ready-check", "exec:drainit probe --check-timeout 1h " + hang}, "puppet", "serve", ":"+app)...)
	r.Out.AwaitCount("slow request", 2)
	r.Stops(143)
}

func TestConnectionsGiveWayToTheSignal(t *testing.T) {
	t.Parallel()
	r, app := draining(t, rig.Setup{}, "-t", "4s")
	connect(t, "127.0.0.1:"+app).send("wait=1h")
	r.Out.Await("slow request")
	r.Stops(143)
	r.Err.Has("no longer waiting for 1 connection", "stop_signal_sent")
	if elapsed := r.Event("shutdown_complete").Elapsed; elapsed < 3000 {
		t.Fatalf("the wait ended after %d ms, before three quarters of the timeout", elapsed)
	}
}
