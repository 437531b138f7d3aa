package supervisor

import (
	"fmt"
	"time"

	"github.com/drainit/drainit/health"
	"github.com/drainit/drainit/internal/logging"
	"github.com/drainit/drainit/internal/poll"
	"github.com/drainit/drainit/internal/sockets"
	"github.com/drainit/drainit/supervisor/lifecycle"
)

const connectionInterval = 25 * time.Millisecond

// TrafficConfig is the part of Config that is about connections.
type TrafficConfig struct {
	DrainPort string // may hold variables
}

// traffic is the stage that waits for the requests in flight.
type traffic struct {
	*site
	port     sockets.Port
	table    sockets.Table
	inFlight int
	timer    *poll.Timer
}

func newTraffic(site *site) *traffic {
	t := &traffic{site: site}
	t.timer = t.loop.NewTimer(func() { _ = t.count() })
	return t
}

func (t *traffic) addStages(stages map[lifecycle.Stage]stageHandler) {
	stages[lifecycle.Connections] = t
}

func (t *traffic) prepare() error {
	if t.config.DrainPort == "" {
		return nil
	}
	text, err := t.env.Expand(t.config.DrainPort)
	var address health.Address
	if err == nil {
		address, err = health.ParseAddress(text)
	}
	if t.port = address.Port; err != nil {
		return fmt.Errorf("cannot use --drain-connections %s: %w", t.config.DrainPort, err)
	}
	return nil
}

func (t *traffic) enter(time.Duration) {
	if err := t.count(); err != nil {
		t.log.Warn(logging.Fallback, "cannot see the connections to port "+t.port.String()+", so the wait runs to its limit: "+err.Error())
	}
}

func (t *traffic) count() (err error) {
	if t.inFlight, _, err = t.table.InFlight(t.port, t.loop.Now()); t.inFlight > 0 || err != nil { // not knowing, it is safer to wait
		t.timer.After(connectionInterval)
		return err
	}
	t.log.Debug(logging.WaitEnded, "no request is in flight on port "+t.port.String())
	t.emit(lifecycle.StageEnded{Stage: lifecycle.Connections})
	return nil
}

func (t *traffic) abandon() {
	t.timer.Stop()
	t.log.Warn(logging.WaitEnded, "no longer waiting for "+t.describe(), logging.Int("connections", t.inFlight))
}

func (t *traffic) describe() string {
	return count(t.inFlight, "connection") + " on port " + t.port.String()
}
