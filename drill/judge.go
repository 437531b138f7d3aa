package drill

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/drainit/drainit/forward/plan"
	"github.com/drainit/drainit/internal/logging"
)

// code names a kind of finding. The values are public: see docs/workers.md.
type code string

const (
	neverBegan    code = "never_began"
	exitedEarly   code = "exited_early"
	noHandler     code = "no_handler"
	signalIgnored code = "signal_ignored"
	shellInTheWay code = "shell_in_the_way"
	tooSlow       code = "too_slow"
	missingText   code = "expected_missing"
	forbiddenText code = "forbidden_seen"
	verifyFailed  code = "verify_failed"
	failureCode   code = "exit_code"
)

type finding struct {
	Code    code   `json:"code"`
	Fails   bool   `json:"fails"` // the run; otherwise it explains or warns
	Message string `json:"message"`
	Fix     string `json:"fix"`
}

func (r *run) fail(c code, message, fix string) {
	r.Findings = append(r.Findings, finding{c, true, message, fix})
}

func (r *run) warn(c code, message, fix string) {
	r.Findings = append(r.Findings, finding{c, false, message, fix})
}

// judge finds what went wrong between the request and the exit.
func (r *run) judge() {
	if !r.requested || r.Kill {
		return
	}
	used := r.endedAt - r.requestedAt
	if r.endedAt == 0 { // it outlasted SIGKILL
		used = r.Window + killMargin
	}
	if r.Used = used.Milliseconds(); r.Number == 1 && r.AfterLine != "" {
		if r.unit = min(used, r.Window); r.expected > 0 {
			r.unit = r.firstAt - r.requestedAt
		}
	}

	kill := cmp.Or(r.kill, &logLine{})
	left := logging.Printable(kill.Message)
	switch {
	case slices.Contains(kill.Processes, straggler{plan.TrapWaiting}):
		r.fail(shellInTheWay, "a shell is in the way: "+left, "start the worker with exec, have the trap forward the signal, or add --group")
	case slices.Contains(kill.Processes, straggler{plan.Ignoring}):
		r.fail(signalIgnored, "the signal is ignored: "+left, "handle it, or name another way with --stop-signal, --stop-command or --stop-stdin")
	case r.kill != nil || used > r.Window:
		r.fail(tooSlow, strings.TrimSuffix("too slow for the window of "+r.Window.String()+": "+left, ": "),
			"stop taking work at the signal, and make each unit shorter or checkpoint within it")
	case r.ExitCode != 0 && r.ExitCode != 128+int(r.Request) && r.ExitCode != 128+int(syscall.SIGTERM):
		r.warn(failureCode, "the stop ended with exit code "+strconv.Itoa(r.ExitCode), "exit 0 after a clean stop, or declare the code with --success-code")
	}

	if r.expected < len(r.Expect) {
		message := strconv.Quote(r.Expect[r.expected]) + " did not appear after the stop request"
		if r.expected > 0 {
			message += " and " + strconv.Quote(r.Expect[r.expected-1])
		}
		if r.outOfOrder != "" {
			message += "; " + strconv.Quote(r.outOfOrder) + " came out of order"
		}
		r.fail(missingText, message, "on the signal: take no new work, finish the unit in hand, save it, acknowledge it, and only then exit")
	}
	if r.forbidden != "" {
		r.fail(forbiddenText, strconv.Quote(r.forbidden)+" appeared after the stop request", "take no new work once the signal has come")
	}
}

// conclude gives the verdict, and completes the timeline.
func (r *run) conclude() {
	r.Passed = !slices.ContainsFunc(r.Findings, func(f finding) bool { return f.Fails })
	// A missing handler is harmless under holds, or where the checks show that nothing was lost.
	if !r.Passed || len(r.Expect)+len(r.Verify) == 0 && !r.Holds {
		if r.unhandled != "" && r.kill == nil {
			r.warn(noHandler, r.unhandled+" has no handler for the stop signal, and dies wherever it is",
				"handle SIGTERM, or use --holds and run each unit under drainit hold")
		}
		if r.shell != "" && !r.Passed && r.kill == nil {
			r.warn(shellInTheWay, "a shell is in the way: "+r.shell+" dies of the signal, so the rest of its script never runs",
				"move those steps into the worker, a trap or --post-stop")
		}
	}
	r.Timeline = append(r.Timeline, r.before...)
	slices.SortStableFunc(r.Timeline, func(a, b event) int { return cmp.Compare(a.at, b.at) })
	origin := r.began
	if r.requested {
		origin = r.requestedAt
	}
	for i := range r.Timeline {
		r.Timeline[i].At = (r.Timeline[i].at - origin).Milliseconds()
	}
}
