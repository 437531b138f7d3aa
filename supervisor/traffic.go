package supervisor

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/drainit/drainit/health"
	"github.com/drainit/drainit/internal/lifecycle"
	"github.com/drainit/drainit/internal/logging"
	"github.com/drainit/drainit/internal/sockets"
	watch "github.com/drainit/drainit/internal/traffic"
)

// TrafficConfig is the part of Config that is about connections.
type TrafficConfig struct {
	DrainPorts string // a list, which may hold variables
}

// ParsePorts reads a list of ports or addresses, parted by commas or spaces.
func ParsePorts(text string) (ports []sockets.Port, err error) {
	items := strings.Fields(strings.ReplaceAll(text, ",", " "))
	if len(items) == 0 {
		items = []string{""} // for its error
	}
	for _, item := range items {
		address, err := health.ParseAddress(item)
		if err != nil {
			return nil, err
		}
		ports = append(ports, address.Port)
	}
	return ports, nil
}

// traffic is what the two stages that watch connections share.
type traffic struct {
	*site
	watch *watch.Watch
	named []sockets.Port
	port  sockets.Port // the first of those, which is taken for the service's own

	began, limit time.Duration // of the stage in hand
}

// newTraffic takes the count of connections that drainit's endpoints have accepted.
func newTraffic(site *site, probes func() uint64) *traffic {
	t := &traffic{site: site, watch: watch.New(site.loop)}
	t.watch.Discount(probes)
	return t
}

func (t *traffic) addStages(stages map[lifecycle.Stage]stageHandler) {
	stages[lifecycle.Quiet] = quietStage{t}
	stages[lifecycle.Connections] = &connectionsStage{traffic: t}
}

func (t *traffic) prepare() error {
	if t.config.Lifecycle.DrainConnections != lifecycle.DrainPorts {
		return nil
	}
	text, err := t.env.Expand(t.config.DrainPorts)
	if err == nil {
		t.named, err = ParsePorts(text)
	}
	if err != nil {
		return fmt.Errorf("cannot use --drain-connections %s: %w", t.config.DrainPorts, err)
	}
	t.port = t.named[0]
	return nil
}

// cancel ends the wait in hand, and reports whether it had run to its limit, as
// opposed to being overtaken by the service's exit or a second signal.
func (t *traffic) cancel() (ranOut bool) {
	t.watch.Cancel()
	if err := t.watch.Err(); err != nil {
		t.log.Warn(logging.Fallback, "could not see the connections, and so did not end the wait early: "+err.Error())
		return false
	}
	// The lifecycle read the clock a moment before the stage did.
	return t.loop.Now()-t.began >= t.limit-t.limit/20
}

// quietStage keeps the service serving until traffic has moved elsewhere.
type quietStage struct{ *traffic }

func (s quietStage) enter(limit time.Duration) {
	end := func() { s.emit(lifecycle.StageEnded{Stage: lifecycle.Quiet}) }
	if !s.reachable() {
		end()
		return
	}
	s.began, s.limit = s.loop.Now(), limit
	s.watch.AwaitQuiet(func() {
		s.log.Info(logging.WaitEnded, "traffic has moved: no new connection for "+watch.Quiet.String())
		end()
	})
}

// reachable reports whether the service listens where another host could connect.
func (s quietStage) reachable() bool {
	for _, server := range s.view.Servers() {
		if slices.ContainsFunc(server.Listeners, func(l sockets.Listener) bool { return l.Port != 0 && !l.Loopback }) {
			return true
		}
	}
	return false
}

func (s quietStage) abandon() {
	if s.cancel() {
		s.log.Info(logging.WaitEnded, "no longer waiting for traffic to move, after "+logging.Round(s.limit),
			logging.Hint("if requests fail in a rollout, set --drain-delay to the time that your load balancer needs"))
	}
}

func (quietStage) describe() string { return "new connections to stop coming" }

// connectionsStage lets the requests in flight finish.
type connectionsStage struct {
	*traffic
	ports []sockets.Port
}

func (s *connectionsStage) enter(limit time.Duration) {
	end := func() { s.emit(lifecycle.StageEnded{Stage: lifecycle.Connections}) }
	if s.ports = s.named; s.ports == nil {
		s.ports = s.endangered()
	}
	if s.ports == nil {
		end()
		return
	}
	s.began, s.limit = s.loop.Now(), limit
	s.watch.AwaitConnections(s.ports, limit, func() {
		s.log.Debug(logging.WaitEnded, "no request is in flight on "+s.where())
		end()
	})
}

// endangered returns the ports whose requests the stop signal would cut. A user
// who has said how to stop the service is trusted to have chosen a way that does not.
func (s *connectionsStage) endangered() (ports []sockets.Port) {
	if stop := &s.config.Lifecycle; stop.Ask || len(stop.Ladder) > 0 {
		return nil
	}
	for _, server := range s.view.Servers() {
		for _, listener := range server.Listeners {
			if server.Cuts && listener.Port != 0 && !slices.Contains(ports, listener.Port) {
				ports = append(ports, listener.Port)
			}
		}
	}
	return ports
}

func (s *connectionsStage) abandon() {
	level, fix := logging.InfoLevel, ""
	if s.cancel() {
		level, fix = logging.WarnLevel, "a keep-alive client that stays connected cannot be saved from outside: "+
			"give the server a SIGTERM handler that finishes its requests and closes its connections"
	}
	if s.watch.Err() == nil {
		s.log.Log(level, logging.WaitEnded, "no longer waiting for "+s.describe(), logging.Int("connections", s.watch.Open()), logging.Hint(fix))
	}
}

func (s *connectionsStage) describe() string {
	return logging.Count(s.watch.Open(), "connection") + " on " + s.where()
}

func (s *connectionsStage) where() string {
	names := make([]string, len(s.ports))
	for i, port := range s.ports {
		names[i] = port.String()
	}
	if len(names) == 1 {
		return "port " + names[0]
	}
	return "ports " + strings.Join(names, ", ")
}

// beforeStop must be called before the service is signalled or asked to stop. Only the first call counts.
func (t *traffic) beforeStop() {}

// requests returns what became of the requests. It must be called when the last process has gone.
func (t *traffic) requests() lifecycle.Requests { return lifecycle.Requests{} }
