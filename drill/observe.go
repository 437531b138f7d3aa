package drill

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/drainit/drainit/forward/plan"
	"github.com/drainit/drainit/internal/hint"
	"github.com/drainit/drainit/internal/logging"
)

// The timeline keeps this many lines of output before and after the request,
// and this many lines of drainit's log.
const (
	outputBefore = 3
	outputAfter  = 20
	maxEvents    = 200
)

// logLine is a line of drainit's JSON log, with the fields that the drill uses.
type logLine struct {
	Time                           time.Time
	Event                          logging.Event
	Message, Hint, Process, Signal string
	PID                            int
	Handled                        *bool // nil where /proc does not show handlers
	Shell                          bool
	Processes                      []straggler
}

type straggler struct{ Cause plan.Cause }

// observed is what a run has seen in the output and in drainit's log.
type observed struct {
	service     int // its PID, once it has started
	startErr    error
	triggers    int // how often the --after-line text has appeared
	requested   bool
	requestedAt time.Duration

	outputAt   time.Duration // of the last line
	before     []event
	shown      int
	expected   int           // how many of the texts have appeared in order
	firstAt    time.Duration // when the first of them did
	outOfOrder string
	forbidden  string

	kill      *logLine // drainit's kill_sent
	unhandled string   // a process that had no handler for the stop signal
	shell     string   // a shell that had none
}

func (r *run) sawOutput(line string) {
	now := r.loop.Now()
	r.outputAt = now
	if !r.requested {
		if r.AfterLine != "" && strings.Contains(line, r.AfterLine) {
			r.triggers++
		}
		r.before = append(r.before[max(len(r.before)-outputBefore+1, 0):], event{at: now, Kind: "output", Text: shorten(line)})
		return
	}
	kind := "output"
	for rest := line; r.expected < len(r.Expect); r.expected++ {
		found := false
		if _, rest, found = strings.Cut(rest, r.Expect[r.expected]); !found {
			break
		}
		if kind = "expected"; r.expected == 0 {
			r.firstAt = now
		}
	}
	for _, text := range r.Expect[min(r.expected+1, len(r.Expect)):] {
		if strings.Contains(line, text) {
			r.outOfOrder = text
		}
	}
	for _, text := range r.Forbid {
		if r.forbidden == "" && strings.Contains(line, text) {
			r.forbidden, kind = text, "forbidden"
		}
	}
	if r.shown++; r.shown <= outputAfter || kind != "output" {
		r.note(now, kind, shorten(line))
	}
}

func (r *run) sawLog(text string) {
	var line logLine
	if json.Unmarshal([]byte(text), &line) != nil {
		return // cut short by SIGKILL
	}
	process := fmt.Sprintf("%s (pid %d)", logging.Printable(line.Process), line.PID)
	switch line.Event {
	case logging.ServiceStarted:
		r.service = line.PID
	case logging.StartFailed:
		r.startErr = hint.New(line.Message, line.Hint)
	case logging.KillSent:
		r.kill = &line
	case logging.StopSignalSent:
		if unhandled := line.Handled != nil && !*line.Handled; unhandled && line.Shell {
			r.shell = process
		} else if unhandled && r.unhandled == "" {
			r.unhandled = process
		}
	case logging.ShutdownRequested, logging.LivenessChanged, logging.SignalForwarded:
		return
	default:
	}
	// A line is written a moment after it is made, by which time the service may have answered.
	now := time.Now()
	at := r.loop.TimeOf(now) - now.Sub(line.Time)
	if line.Event == logging.ShutdownComplete || line.Event == logging.ProcessExited && line.Signal == "" {
		// Output is timed when it is read, and a process's last words belong before its exit.
		r.output.read()
		at = max(at, r.outputAt)
	}
	if len(r.Timeline) < maxEvents || line.Event == logging.KillSent || line.Event == logging.ShutdownComplete {
		r.note(at, string(line.Event), logging.Printable(line.Message))
	}
}

func (r *run) note(at time.Duration, kind, text string) {
	r.Timeline = append(r.Timeline, event{at: at, Kind: kind, Text: text})
}
