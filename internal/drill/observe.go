package drill

import (
	"strconv"
	"strings"
	"time"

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

	killLine  string // drainit's kill_sent
	unhandled string // a process that had no handler for the stop signal
	shell     string // a shell that had none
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

func (r *run) sawLog(line string) {
	name, message := logging.Event(field(line, "event")), field(line, "message")
	process := field(line, "process") + " (pid " + field(line, "pid") + ")"
	switch name {
	case logging.ServiceStarted:
		r.service, _ = strconv.Atoi(field(line, "pid"))
	case logging.StartFailed:
		r.startErr = hint.New(message, field(line, "hint"))
	case logging.KillSent:
		r.killLine = line
	case logging.StopSignalSent:
		if field(line, "handled") == "false" && field(line, "shell") == "true" {
			r.shell = process
		} else if field(line, "handled") == "false" && r.unhandled == "" {
			r.unhandled = process
		}
	case logging.ShutdownRequested, logging.LivenessChanged, logging.SignalForwarded:
		return
	default:
	}
	now := time.Now() // once: a stall between two readings would move the line
	at := r.loop.TimeOf(now) - age(field(line, "time"), now)
	if name == logging.ShutdownComplete || name == logging.ProcessExited && field(line, "signal") == "" {
		// Output is timed when it is read, and a process's last words belong before its exit.
		r.output.read()
		at = max(at, r.outputAt)
	}
	if len(r.Timeline) < maxEvents || name == logging.KillSent || name == logging.ShutdownComplete {
		r.note(at, string(name), logging.Printable(message))
	}
}

// field returns the first value of a key in one of drainit's own JSON lines.
// Quotes inside a value are escaped, so a key cannot be imitated.
// encoding/json's decoder would add 130 KB to the binary.
func field(line, key string) string {
	_, rest, _ := strings.Cut(line, `"`+key+`":`)
	if quoted, err := strconv.QuotedPrefix(rest); err == nil {
		value, _ := strconv.Unquote(quoted)
		return value
	}
	return rest[:max(strings.IndexAny(rest, ",}"), 0)]
}

// age returns how long ago, within the last minute, a log line was made. It is
// written a moment later, by which time the service may have answered.
func age(stamp string, now time.Time) time.Duration {
	seconds, err := time.ParseDuration(strings.TrimSuffix(stamp[strings.LastIndex(stamp, ":")+1:], "Z") + "s")
	if err != nil {
		return 0
	}
	return (time.Duration(now.UnixNano()) - seconds) % time.Minute
}

// note adds an event to the timeline, in order of time.
func (r *run) note(at time.Duration, kind, text string) {
	r.Timeline = append(r.Timeline, event{at: at, Kind: kind, Text: text})
	for i := len(r.Timeline) - 1; i > 0 && r.Timeline[i-1].at > at; i-- {
		r.Timeline[i-1], r.Timeline[i] = r.Timeline[i], r.Timeline[i-1]
	}
}
