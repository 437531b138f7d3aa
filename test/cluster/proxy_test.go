//go:build cluster

package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"sync/atomic"
	"testing"
	"time"

	"github.com/drainit/drainit/test/rig"
)

// proxyLag is how long the proxy takes to act on a change of endpoints, as an
// ingress controller does while it reloads.
const proxyLag = 2 * time.Second

// proxy plays an ingress: it sends requests straight to the ready pods of the
// Service "web", over connections that it keeps open, and retries none.
type proxy struct {
	url                   string
	pods                  atomic.Pointer[[]string]
	requests, connections atomic.Int64
}

func startProxy(n namespace) *proxy {
	n.t.Helper()
	p := &proxy{}
	p.followEndpoints(n)
	rig.Eventually(n.t, "the proxy to learn of both pods", func() bool { return p.pods.Load() != nil && len(*p.pods.Load()) == 2 })
	pool := &http.Transport{MaxIdleConnsPerHost: 100, DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
		p.connections.Add(1)
		return (&net.Dialer{Timeout: 5 * time.Second}).DialContext(ctx, network, address)
	}}
	server := httptest.NewServer(&httputil.ReverseProxy{Transport: pool, Rewrite: p.route,
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			w.WriteHeader(http.StatusBadGateway)
			_, _ = io.WriteString(w, err.Error())
		}})
	n.t.Cleanup(server.Close)
	p.url = server.URL
	return p
}

func (p *proxy) route(r *httputil.ProxyRequest) {
	turn := int(p.requests.Add(1))
	if pods := *p.pods.Load(); len(pods) > 0 {
		r.SetURL(&url.URL{Scheme: "http", Host: net.JoinHostPort(pods[turn%len(pods)], "8080")})
	}
	r.Out.Method = http.MethodPost // Go would retry a GET that failed on a reused connection
}

// followEndpoints watches the Service's EndpointSlice. So few pods need only one.
func (p *proxy) followEndpoints(n namespace) {
	n.t.Helper()
	command := n.command("get", "endpointslices", "--selector", "kubernetes.io/service-name=web", "--watch", "--output", "json")
	watch := exec.CommandContext(n.t.Context(), command[0], command[1:]...)
	changes, err := watch.StdoutPipe()
	rig.Must(n.t, err)
	rig.Must(n.t, watch.Start())
	n.t.Cleanup(func() { _ = watch.Wait() })

	type change struct {
		seen time.Time
		pods []string
	}
	pending := make(chan change, 100)
	go func() {
		defer close(pending)
		for decoder := json.NewDecoder(changes); ; {
			var slice endpointSlice
			if decoder.Decode(&slice) != nil {
				return
			}
			pending <- change{time.Now(), slice.readyPods()}
		}
	}()
	go func() {
		for c := range pending {
			time.Sleep(time.Until(c.seen.Add(proxyLag)))
			p.pods.Store(&c.pods)
		}
	}()
}

type endpointSlice struct {
	Endpoints []struct {
		Addresses  []string
		Conditions struct{ Ready bool }
	}
}

func (s endpointSlice) readyPods() (addresses []string) {
	for _, endpoint := range s.Endpoints {
		if endpoint.Conditions.Ready {
			addresses = append(addresses, endpoint.Addresses...)
		}
	}
	return addresses
}

func rolloutThroughProxy(t *testing.T, image string) result {
	t.Helper()
	n := newNamespace(t)
	n.deploy(fmt.Sprintf(plainDeployment, image, goServer))
	p := startProxy(n)
	r := underLoad(p.url+"/?wait=50ms", 20*time.Millisecond, n.roll)
	t.Logf("%v; %d connections to pods", r, p.connections.Load())
	if len(r.failures) == 0 && p.connections.Load() > int64(r.requests/2) {
		t.Error("the proxy did not reuse its connections, so the test shows nothing")
	}
	return r
}

// A terminating pod gets requests but no new connections until the proxy moves away.
func TestRolloutThroughAKeepAliveProxyFailsNoRequest(t *testing.T) {
	t.Run("drainit", func(t *testing.T) {
		if r := rolloutThroughProxy(t, drainitImage); len(r.failures) > 0 || r.requests < 100 {
			t.Error("want no failure in at least 100")
		}
	})
	t.Run("the control under tini", func(t *testing.T) {
		if r := rolloutThroughProxy(t, tiniImage); len(r.failures) == 0 {
			t.Error("the control lost nothing, so the test shows nothing")
		}
	})
}
