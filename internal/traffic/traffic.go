// Package traffic watches, during a stop, for new connections to cease and for
// open ones to close.
package traffic

import (
	"math"
	"slices"
	"time"

	"github.com/drainit/drainit/internal/poll"
	"github.com/drainit/drainit/internal/sockets"
)

// Quiet is how long no connection must arrive for traffic to count as moved.
const Quiet = time.Second

const (
	interval = 20 * time.Millisecond
	// restPerLook keeps the looks at a long table to a twentieth of a core.
	restPerLook = 20
)

// Watch runs one wait at a time. A wait has no limit of its own: if the kernel
// does not answer, or the traffic never ends, it lasts until it is cancelled.
type Watch struct {
	now         func() time.Duration
	arrivals    func() (uint64, error)
	connections func([]sockets.Port) ([]sockets.Connection, error)
	own         func() uint64

	timer *poll.Timer
	over  func() (bool, error)
	done  func()
	open  int
	err   error
}

// New returns a watch that is not waiting.
func New(loop *poll.Loop) *Watch {
	w := &Watch{
		now: loop.Now, arrivals: sockets.Arrivals, connections: new(sockets.Table).Connections,
		own: func() uint64 { return 0 },
	}
	w.timer = loop.NewTimer(w.look)
	return w
}

// Discount names the running count of connections that drainit has accepted
// itself. Those are probes, which go on during a stop and are not traffic.
func (w *Watch) Discount(accepted func() uint64) { w.own = accepted }

// AwaitQuiet calls done, from the loop, once no connection has arrived for Quiet.
func (w *Watch) AwaitQuiet(done func()) {
	type rise struct {
		from int64
		at   time.Duration
	}
	var rises []rise
	seen := int64(math.MinInt64) // so the first look is a rise that stays
	w.await(done, func() (bool, error) {
		total, err := w.arrivals()
		if err != nil {
			return false, err
		}
		foreign := int64(total - w.own())
		if foreign > seen {
			rises = append(rises, rise{seen, w.now()})
		}
		seen = foreign
		// The kernel counts a probe before drainit accepts it, so a rise that is undone was no traffic.
		rises = slices.DeleteFunc(rises, func(r rise) bool { return r.from >= foreign })
		return w.now()-rises[len(rises)-1].at >= Quiet, nil
	})
}

// AwaitConnections calls done, from the loop, once every connection to the ports
// has closed. The kernel cannot tell an idle connection from a slow request, so
// only one that had already been silent for longer than the whole wait, and
// stays so, is left out.
func (w *Watch) AwaitConnections(ports []sockets.Port, wait time.Duration, done func()) {
	began := w.now()
	w.await(done, func() (bool, error) {
		elapsed := w.now() - began
		all, err := w.connections(ports)
		if err != nil {
			return false, err
		}
		w.open = 0
		for _, c := range all {
			if c.Silence-elapsed <= wait {
				w.open++
			}
		}
		return w.open == 0, nil
	})
}

// Cancel ends the wait in hand, if any, without calling its done.
func (w *Watch) Cancel() { w.timer.Stop() }

// Open returns how many connections counted at the last look.
func (w *Watch) Open() int { return w.open }

// Err returns why the last look showed nothing, or nil.
func (w *Watch) Err() error { return w.err }

func (w *Watch) await(done func(), over func() (bool, error)) {
	w.done, w.over, w.open, w.err = done, over, 0, nil
	w.timer.After(0)
}

func (w *Watch) look() {
	began := w.now()
	var over bool
	if over, w.err = w.over(); over {
		w.done()
		return
	}
	w.timer.After(min(max(interval, restPerLook*(w.now()-began)), Quiet/2))
}
