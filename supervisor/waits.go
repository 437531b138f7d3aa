package supervisor

import (
	"strconv"
	"time"

	"github.com/drainit/drainit/internal/environ"
	"github.com/drainit/drainit/internal/holds"
	"github.com/drainit/drainit/internal/logging"
	"github.com/drainit/drainit/internal/poll"
	"github.com/drainit/drainit/internal/sockets"
	"github.com/drainit/drainit/supervisor/lifecycle"
)

const (
	connectionInterval = 25 * time.Millisecond
	holderInterval     = 20 * time.Millisecond
)

// waits are the two things that hold the stop signal back: requests and holds.
type waits struct {
	drainPort       sockets.Port
	table           sockets.Table
	inFlight        int
	connectionTimer *poll.Timer

	holds       *holds.Server
	holderTimer *poll.Timer
}

func (s *supervisor) countConnections() {
	first := s.connectionTimer == nil
	if first {
		s.connectionTimer = s.loop.NewTimer(s.countConnections)
	}
	if !s.state.WaitsForConnections() {
		return
	}
	count, exact, err := s.table.InFlight(s.drainPort, s.now())
	switch {
	case first && err != nil: // not knowing, it is safer to wait
		s.log.Warn(logging.Fallback, "cannot see the connections to port "+s.drainPort.String()+", so the wait runs to its limit: "+err.Error())
	case first && !exact:
		s.log.Debug(logging.Fallback, "this kernel has no sock_diag: every established connection counts as in flight")
	}
	if s.inFlight = count; count > 0 || err != nil {
		s.connectionTimer.After(connectionInterval)
		return
	}
	s.log.Debug(logging.WaitEnded, "no request is in flight on port "+s.drainPort.String())
	s.step(lifecycle.Event{Kind: lifecycle.Drained})
}

func (s *supervisor) abandonConnections() {
	s.log.Warn(logging.WaitEnded, "no longer waiting for "+s.describeConnections(), logging.Int("connections", s.inFlight))
}

func (s *supervisor) describeConnections() string {
	return count(s.inFlight, "connection") + " on port " + s.drainPort.String()
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}

// acceptHolds opens the socket and returns env with its address.
func (s *supervisor) acceptHolds(env environ.Env) (_ environ.Env, err error) {
	s.holds, err = holds.Listen(s.loop, holds.Host{
		Owns: s.owns,
		Granting: func() bool {
			// A signal sent before the request was written has reached the
			// pipe by now, so the two cannot cross.
			s.takeSignals()
			return s.state.Phase == lifecycle.Running
		},
		Changed: func(open bool) { s.step(lifecycle.Event{Kind: lifecycle.Holds, OK: !open}) },
	})
	if err != nil {
		return nil, err
	}
	s.holderTimer = s.loop.NewTimer(s.watchHolds)
	s.cleanups = append(s.cleanups, s.holds.Remove)
	return env.With(environ.HoldSocketVar, s.holds.Address), nil
}

// watchHolds looks for holders that have died, for as long as that matters.
func (s *supervisor) watchHolds() {
	if len(s.openHolds()) > 0 && s.state.Phase <= lifecycle.Waiting {
		s.holderTimer.After(holderInterval)
	}
}

func (s *supervisor) openHolds() []holds.Hold {
	if s.holds == nil {
		return nil
	}
	s.holds.Prune()
	return s.holds.Open()
}
