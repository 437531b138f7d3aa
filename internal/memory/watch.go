package memory

import (
	"fmt"
	"time"

	"github.com/drainit/drainit/internal/hint"
	"github.com/drainit/drainit/internal/poll"
)

// The kernel has no event for a working set, so it is polled: the next reading
// comes when a process that touches new memory flat out could be at the mark.
const (
	fastestGrowth = 1 << 30 // bytes a second
	shortestPause = 10 * time.Millisecond
	longestPause  = 2 * time.Second
)

// Reached is the reading that met the mark.
type Reached struct {
	Usage
	// Mark is in bytes.
	Mark int64
}

// Watch calls back once, when the working set reaches a mark without the help of its cache.
type Watch struct {
	meter   *Meter
	mark    Mark
	timer   *poll.Timer
	reached func(Reached)
	wasOver bool
}

// Watch makes a watch that has not started, or refuses a mark that could never
// be reached here.
func (g Group) Watch(loop *poll.Loop, mark Mark, reached func(Reached)) (*Watch, error) {
	meter, err := g.Open()
	if err != nil {
		err = hint.With(err, "run in a container with a memory limit and its cgroup mounted, or leave the flag out")
	} else if err = mark.check(meter.Read().Limit); err != nil {
		meter.Close()
	}
	if err != nil {
		return nil, fmt.Errorf("cannot use --stop-at-memory: %w", err)
	}
	w := &Watch{meter: meter, mark: mark, reached: reached}
	w.timer = loop.NewTimer(w.check)
	return w, nil
}

// Start takes the first reading on the loop's next turn.
func (w *Watch) Start() { w.timer.After(0) }

// Stop ends the readings.
func (w *Watch) Stop() { w.timer.Stop() }

func (w *Watch) check() {
	usage := w.meter.Read()
	mark := w.mark.under(usage.Limit)
	headroom := mark - (usage.WorkingSet - usage.Cache)
	over := headroom <= 0
	// Pages that are being reclaimed are charged but on no list, so a full cache
	// can look like working set for an instant. A second reading must agree.
	if over && w.wasOver {
		w.reached(Reached{usage, mark})
		return
	}
	w.wasOver = over
	w.timer.After(pause(headroom))
}

func pause(headroom int64) time.Duration {
	seconds := min(float64(headroom)/fastestGrowth, longestPause.Seconds())
	return max(time.Duration(seconds*float64(time.Second)), shortestPause)
}
