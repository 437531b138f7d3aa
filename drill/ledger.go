package drill

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// reactionTime is how long a running worker is given to notice a signal, on a busy machine.
const reactionTime = 250 * time.Millisecond

// ledger follows every job of a run through the steps.
type ledger struct {
	steps  []Step
	open   map[string]*job
	peak   int // the most jobs that were open at once
	begun  int
	ended  int
	strays int // later steps of jobs that did not begin in this run

	lastID   string
	distinct bool // two jobs have had different ids
	overlap  bool // an id began again while it was open

	disordered []*job
	// changes has the jobs that began or ended since the stop request.
	changes    []change
	openAtStop int
	stopping   bool
}

type job struct {
	id     string
	number int // in order of beginning
	next   int // the step that is due
	early  int // the step that came in its place, if it is out of order
}

type change struct {
	id    string
	began bool
	at    time.Duration
}

func newLedger(steps []Step) *ledger { return &ledger{steps: steps, open: map[string]*job{}} }

// see takes a line that was written no earlier than at.
func (l *ledger) see(line string, at time.Duration) {
	if len(l.steps) == 0 {
		return
	}
	for _, piece := range separate(withoutColour(line), l.steps) {
		for i, step := range l.steps {
			for _, id := range step.ids(piece) {
				l.advance(id, i, at)
			}
		}
	}
}

// advance lets a step be repeated: a job may be retried, or delivered again.
func (l *ledger) advance(id string, step int, at time.Duration) {
	j := l.open[id]
	switch {
	case j == nil && step > 0:
		l.strays++
		return
	case j == nil:
		l.distinct, l.lastID = l.distinct || l.begun > 0 && id != l.lastID, id
		l.begun++
		j = &job{id: id, number: l.begun, next: 1}
		l.open[id] = j
		l.peak = max(l.peak, len(l.open))
		l.record(change{id, true, at})
	case step == 0:
		l.overlap = true
	case step == j.next:
		j.next++
	case step > j.next:
		j.early = step
		l.disordered = append(l.disordered, j)
	}
	if j.next == len(l.steps) || j.early != 0 {
		delete(l.open, id)
		l.ended++
		l.record(change{id, false, at})
	}
}

func (l *ledger) record(c change) {
	if l.stopping {
		l.changes = append(l.changes, c)
	}
}

func (l *ledger) sawRequest() { l.stopping, l.openAtStop = true, len(l.open) }

// sharesOneID reports whether jobs that ran side by side all showed the same id,
// so that one's steps could stand for another's.
func (l *ledger) sharesOneID() bool { return l.overlap && l.begun > 1 && !l.distinct }

// lost returns the jobs that never showed a step, oldest first.
func (l *ledger) lost() []*job {
	return slices.SortedFunc(maps.Values(l.open), func(a, b *job) int { return cmp.Compare(a.number, b.number) })
}

// late returns the jobs that began although the worker had had time to see the
// signal. A worker with room for a job may be waiting for one just then, and
// must finish what it is handed. So each free place may be filled once more,
// within pollTime. A place that comes free later has no such excuse.
func (l *ledger) late(signalled, pollTime time.Duration) (late []change) {
	free := l.peak - l.openAtStop
	for _, c := range l.changes {
		since := c.at - signalled
		switch {
		case !c.began && since <= reactionTime:
			free++
		case !c.began:
		case since <= reactionTime, since <= reactionTime+pollTime && free > 0:
			free--
		default:
			late = append(late, c)
		}
	}
	return late
}
