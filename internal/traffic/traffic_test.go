package traffic

import (
	"errors"
	"testing"
	"time"

	"github.com/drainit/drainit/internal/clock"
	"github.com/drainit/drainit/internal/poll"
	"github.com/drainit/drainit/internal/sockets"
)

const (
	ms    = time.Millisecond
	never = time.Duration(-1)
)

// bench is a watch whose clock and kernel the test supplies.
type bench struct {
	*Watch
	loop  *poll.Loop
	clock time.Duration
	ended bool
}

func newBench(t *testing.T) *bench {
	t.Helper()
	loop, err := poll.New()
	if err != nil {
		t.Fatal(err)
	}
	b := &bench{Watch: New(loop), loop: loop}
	b.now = func() time.Duration { return b.clock }
	return b
}

func (b *bench) end() { b.ended = true }

// run looks every 100 ms for a minute, and returns when the wait ended.
func (b *bench) run() time.Duration {
	for ; b.clock < time.Minute; b.clock += 100 * ms {
		if b.look(); b.ended {
			return b.clock
		}
	}
	return never
}

// counter counts the times that have passed.
func (b *bench) counter(times []time.Duration) (n uint64) {
	for _, at := range times {
		if at <= b.clock {
			n++
		}
	}
	return n
}

func every(period time.Duration) (times []time.Duration) {
	for at := period; at < time.Minute; at += period {
		times = append(times, at)
	}
	return times
}

func TestQuiet(t *testing.T) {
	type times = []time.Duration
	for name, c := range map[string]struct {
		arrivals, probesAccepted times
		want                     time.Duration
	}{
		"no traffic":                   {nil, nil, time.Second},
		"traffic before the stop only": {times{-200 * ms}, nil, time.Second},
		"traffic that moves":           {times{100 * ms, 900 * ms, 1800 * ms}, nil, 2800 * ms},
		"traffic that stays":           {every(900 * ms), nil, never},
		"probes of drainit":            {every(300 * ms), every(300 * ms), time.Second},
		"a request among probes":       {append(every(300*ms), 600*ms), every(300 * ms), 1600 * ms},
		"a probe queued at the start":  {times{0, 500 * ms}, times{100 * ms}, 1500 * ms},
		"probes queued at a look":      {times{300 * ms, 700 * ms}, times{400 * ms, 900 * ms}, time.Second},
		"a request as a probe queues":  {times{300 * ms, 300 * ms, 700 * ms}, times{400 * ms, 900 * ms}, 1300 * ms},
	} {
		b := newBench(t)
		b.arrivals = func() (uint64, error) { return b.counter(c.arrivals), nil }
		b.Discount(func() uint64 { return b.counter(c.probesAccepted) })
		b.AwaitQuiet(b.end)
		if got := b.run(); got != c.want {
			t.Errorf("%s: ended at %v, want %v", name, got, c.want)
		}
	}
}

func TestConnections(t *testing.T) {
	type connection struct{ spoke, speaks, closes time.Duration }
	const second, hour = time.Second, time.Hour
	for name, c := range map[string]struct {
		wait        time.Duration
		connections []connection
		want        time.Duration
	}{
		"none":                           {5 * second, nil, 0},
		"the last to close decides":      {5 * second, []connection{{0, hour, second}, {0, hour, 3 * second}}, 3 * second},
		"long silent":                    {5 * second, []connection{{-6 * second, hour, hour}}, 0},
		"a request older than most":      {5 * second, []connection{{-4 * second, hour, 3 * second}}, 3 * second},
		"long silent, and then speaking": {5 * second, []connection{{-hour, second, 4 * second}, {0, hour, 2 * second}}, 4 * second},
		"an endless wait":                {clock.Never, []connection{{-hour, hour, hour}}, never},
	} {
		b := newBench(t)
		b.connections = func([]sockets.Port) (open []sockets.Connection, _ error) {
			for _, conn := range c.connections {
				if b.clock >= conn.speaks {
					conn.spoke = conn.speaks
				}
				if b.clock < conn.closes {
					open = append(open, sockets.Connection{Silence: b.clock - conn.spoke})
				}
			}
			return open, nil
		}
		b.AwaitConnections([]sockets.Port{80}, c.wait, b.end)
		if got := b.run(); got != c.want || (b.Open() == 0) != b.ended {
			t.Errorf("%s: ended at %v with %d open, want %v", name, got, b.Open(), c.want)
		}
	}
}

func TestAKernelThatDoesNotAnswerEndsNoWait(t *testing.T) {
	blind := errors.New("no /proc")
	for _, await := range []func(*bench){
		func(b *bench) { b.AwaitQuiet(b.end) },
		func(b *bench) { b.AwaitConnections([]sockets.Port{80}, time.Second, b.end) },
	} {
		b := newBench(t)
		b.arrivals = func() (uint64, error) { return 0, blind }
		b.connections = func([]sockets.Port) ([]sockets.Connection, error) { return nil, blind }
		await(b)
		if got := b.run(); got != never || !errors.Is(b.Err(), blind) {
			t.Errorf("ended at %v with the error %v", got, b.Err())
		}
	}
}

func TestDoneComesFromTheLoopUnlessCancelled(t *testing.T) {
	for _, cancelled := range []bool{false, true} {
		b := newBench(t)
		b.AwaitConnections(nil, time.Second, b.end)
		b.connections = func([]sockets.Port) ([]sockets.Connection, error) { return nil, nil }
		if b.ended {
			t.Fatal("done was called before the loop turned")
		}
		if cancelled {
			b.Cancel()
		}
		b.loop.NewTimer(func() {}).After(0)
		if b.loop.Turn(); b.ended == cancelled {
			t.Errorf("cancelled %t, done called %t", cancelled, b.ended)
		}
	}
}
