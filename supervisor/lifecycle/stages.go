package lifecycle

import "time"

// Stage names a part of a stop that takes time. The supervisor has a handler for each.
type Stage string

// The stages, in order. The stop signal comes after Ask.
const (
	Delay       Stage = "drain-delay"
	Connections Stage = "connections"
	Holds       Stage = "holds"
	PreStop     Stage = "pre-stop"
	Ask         Stage = "stop-command"
	PostStop    Stage = "post-stop"
)

type stage struct {
	name  Stage
	phase Phase
	// end returns the time at which the stage is abandoned, if it begins now.
	end             func(*step) time.Duration
	needsService    bool // it is left out if the service is not running
	endsWithService bool
}

// waitsOf returns the stages that hold the stop signal back.
func waitsOf(c *Config) (waits []stage) {
	add := func(wanted bool, s stage) {
		if wanted {
			waits = append(waits, s)
		}
	}
	add(c.DrainDelay > 0, stage{name: Delay, phase: Draining, end: delayEnd, needsService: true, endsWithService: true})
	add(c.DrainConnections, stage{name: Connections, phase: Waiting, end: waitsEnd, needsService: true, endsWithService: true})
	add(c.Holds, stage{name: Holds, phase: Waiting, end: endless})
	add(c.PreStop, stage{name: PreStop, phase: Preparing, end: preStopEnd, needsService: true})
	return waits
}

var (
	ask      = stage{name: Ask, phase: Stopping, end: askEnd, needsService: true}
	postStop = stage{name: PostStop, phase: Finishing, end: hookEnd}
)

func endless(*step) time.Duration { return Never }

func delayEnd(s *step) time.Duration {
	if s.config.DrainDelay >= s.Timeout { // the timeout is automatic, and shorter than the one that the delay was meant for
		return s.share(s.Timeout, 2)
	}
	return later(s.now, s.config.DrainDelay)
}

// waitsEnd keeps the last quarter of the timeout for the stop signal.
func waitsEnd(s *step) time.Duration { return s.share(s.Timeout, 3) }

func hookEnd(s *step) time.Duration { return later(s.now, s.config.HookTimeout) }

func preStopEnd(s *step) time.Duration { return min(hookEnd(s), waitsEnd(s)) }

// askEnd lets the asking run into that last quarter if the earlier stages have
// used up the rest, but leaves half of what remains for the signal.
func askEnd(s *step) time.Duration {
	return min(hookEnd(s), max(waitsEnd(s), s.now+(s.KillAt()-s.now)/2))
}
