package sockets

import (
	"testing"
	"time"
)

// Each case is a request and the times of its reply's pieces, in milliseconds
// from the first look.
func TestWhenAConnectionTurnsIdle(t *testing.T) {
	for name, c := range map[string]struct {
		request time.Duration
		pieces  []time.Duration
		idleAt  time.Duration
	}{
		"long idle":                  {-9000, []time.Duration{-8990}, 0},
		"just used":                  {-110, []time.Duration{-100}, 400},
		"a slow request":             {-100, []time.Duration{3000}, 3300},
		"headers, then the body":     {-100, []time.Duration{3000, 3040}, 3340},
		"a quick stream":             {-900, []time.Duration{-800, -400, -20, 80, 180}, 480},
		"a stream in its first gap":  {-310, []time.Duration{-300, 200, 700}, 1700},
		"a stream with 1.5 s pauses": {-1700, []time.Duration{-1690, -200, 1300, 2800}, 5800},
	} {
		var h history
		for ms := time.Duration(0); ms <= c.idleAt; ms += 20 {
			s := socket{state: established, timed: true, segmentsIn: 1, sinceReceived: (ms - c.request) * time.Millisecond, sinceSent: time.Hour}
			for _, at := range c.pieces {
				if at <= ms {
					s.segmentsOut, s.sinceSent = s.segmentsOut+1, (ms-at)*time.Millisecond
				}
			}
			if h = h.next(s, ms*time.Millisecond); ms == 0 {
				h = firstHistory(s, 0)
			}
			if got := s.activity(h.silence); (got == idle) != (ms == c.idleAt) {
				t.Errorf("%s: activity %d at %d ms; want idle first at %d", name, got, ms, c.idleAt)
				break
			}
		}
	}
}
