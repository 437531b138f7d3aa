package drill

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/drainit/drainit/forward/plan"
	"github.com/drainit/drainit/internal/logging"
)

// code names a kind of finding. The values are public: see docs/drill.md.
type code string

const (
	neverBegan    code = "never_began"
	exitedEarly   code = "exited_early"
	noHandler     code = "no_handler"
	failureCode   code = "exit_code"
	wasKilled     code = "killed"
	noOutcome     code = "no_outcome"
	signalIgnored code = "signal_ignored"
	shellInTheWay code = "shell_in_the_way"
	tooSlow       code = "too_slow"
	hookFailed    code = "hook_failed"
	sameID        code = "same_id"
	jobLost       code = "job_lost"
	outOfOrder    code = "step_out_of_order"
	lateJob       code = "late_job"
	stepUnmatched code = "step_unmatched"
	missingText   code = "expected_missing"
	forbiddenText code = "forbidden_seen"
	verifyFailed  code = "verify_failed"
)

// maxJobs is how many jobs a finding names.
const maxJobs = 10

type finding struct {
	Code    code     `json:"code"`
	Fails   bool     `json:"fails"` // the run; otherwise it explains another finding
	Message string   `json:"message"`
	Fix     string   `json:"fix"`
	Jobs    []string `json:"jobs,omitempty"`
}

// evidence is all that a run has shown. Judging it needs no process and no clock.
type evidence struct {
	*Options
	log   logFacts
	jobs  *tracker
	texts texts

	stepsMatch bool // an earlier run has shown a job
	quit       bool // the command ended before the request
	requested  bool
	used       time.Duration // from the request to drainit's exit
	findings   []finding
}

func newEvidence(o *Options) evidence {
	return evidence{Options: o, jobs: newTracker(o.Steps), texts: texts{expect: o.Expect, forbid: o.Forbid}, findings: []finding{}}
}

func (e *evidence) fail(c code, message, fix string, jobs ...string) {
	if more := len(jobs) - 1; more > 0 {
		message += "; " + logging.Count(more, "more job") + " likewise: " + shorten(strings.Join(jobs[1:min(len(jobs), maxJobs)], ", "))
	}
	e.findings = append(e.findings, finding{c, true, message, fix, jobs[:min(len(jobs), maxJobs)]})
}

func (e *evidence) passed() bool {
	return !slices.ContainsFunc(e.findings, func(f finding) bool { return f.Fails })
}

// judge adds what went wrong to the findings.
func (e *evidence) judge() {
	e.judgeOrder()
	if e.Kill { // it cuts the job in progress by design
		return
	}
	if e.requested || e.quit {
		e.judgeLosses()
	}
	if !e.requested {
		return
	}
	e.judgeLateness()
	e.judgeTexts()
	e.judgeScript()
	e.judgeEnding()
	if hook := e.log.hookFailure; hook != nil {
		e.fail(hookFailed, logging.Printable(hook.Message), "have the hook exit 0 within --hook-timeout")
	}
}

func (e *evidence) judgeOrder() {
	if e.jobs.begun == 0 && e.jobs.strays > 0 && !e.stepsMatch {
		e.fail(stepUnmatched, fmt.Sprintf("no line matched %s, although later steps appeared", e.Steps[0]),
			"write the first --step as the worker prints it, with {} for the id")
	}
	if e.jobs.sharesOneID() {
		e.fail(sameID, "every job has the id "+shorten(e.jobs.lastID)+", so a lost one would not show",
			"an id ends at a space or a bracket: put what comes before it in the step, as in 'claimed Job[{}]'")
	}
	if jobs := e.jobs.disordered; len(jobs) > 0 {
		first := jobs[0]
		e.fail(outOfOrder, fmt.Sprintf("job %s showed %s with no %s before it", shorten(first.id), e.Steps[first.early], e.Steps[first.next]),
			"acknowledge a job only once its result is saved", idsOf(jobs)...)
	}
}

func (e *evidence) judgeLosses() {
	if jobs := e.jobs.lost(); len(jobs) > 0 {
		first := jobs[0]
		e.fail(jobLost, fmt.Sprintf("job %s was lost: it showed %s and never %s", shorten(first.id), e.Steps[first.next-1], e.Steps[first.next]),
			"finish every job that has been taken before exiting, even one that came after the signal", idsOf(jobs)...)
	}
}

func idsOf(jobs []*job) (ids []string) {
	for _, j := range jobs {
		ids = append(ids, j.id)
	}
	return ids
}

// judgeLateness counts from the stop signal, not from the request, because the
// worker knows nothing of the stop during a drain delay or a hold.
func (e *evidence) judgeLateness() {
	late := e.jobs.late(e.log.signalledAt, e.PollTime)
	if !e.log.signalled || len(late) == 0 {
		return
	}
	var ids []string
	for _, c := range late {
		ids = append(ids, c.id)
	}
	e.fail(lateJob, fmt.Sprintf("job %s began %s after the signal", shorten(ids[0]), logging.Round(late[0].at-e.log.signalledAt)),
		"look for the signal before each claim, and do not buffer the output; if a wait for a job cannot be cut short, give its length with --poll-time", ids...)
}

func (e *evidence) judgeTexts() {
	t := &e.texts
	if t.found < len(t.expect) {
		message := strconv.Quote(t.expect[t.found]) + " did not appear after the stop request"
		if t.found > 0 {
			message += " and " + strconv.Quote(t.expect[t.found-1])
		}
		if t.outOfOrder != "" {
			message += "; " + strconv.Quote(t.outOfOrder) + " came out of order"
		}
		e.fail(missingText, message, "on the signal: take no new work, finish the unit in progress, save it, acknowledge it, and only then exit")
	}
	if t.forbidden != "" {
		e.fail(forbiddenText, strconv.Quote(t.forbidden)+" appeared after the stop request", "take no new work once the signal has come")
	}
}

// judgeScript is for a script that died of the stop signal. drainit cannot tell
// whether its sleep was a rest or part of a job, so other evidence is needed.
func (e *evidence) judgeScript() {
	shell := e.log.deadShell
	unchecked := e.jobs.begun+len(e.Expect)+len(e.Verify) == 0 && !e.Holds
	switch {
	case shell == nil || e.log.kill != nil:
	case !e.passed():
		e.findings = append(e.findings, finding{Code: shellInTheWay,
			Message: shell.String() + " dies of the signal, so the rest of its script never runs",
			Fix:     "if work is left to the script, move it into the worker, a trap or --post-stop"})
	case unchecked && e.log.scriptInterrupted():
		e.fail(noHandler, shell.String()+" died of the signal in the middle of its script, and nothing shows that it had no job in progress",
			"trap the signal, or run one job at a time with --repeat; if it was between jobs, show that with --step")
	}
}

// judgeEnding passes only a stop that drainit itself calls clean, inside the grace period.
func (e *evidence) judgeEnding() {
	const shorter = "stop taking work at the signal, and make each unit shorter or checkpoint within it"
	switch kill, complete := e.log.kill, e.log.complete; {
	case complete != nil && complete.Outcome == clean && e.used <= e.Grace:
	case kill != nil && kill.blames(plan.TrapWaiting):
		e.fail(shellInTheWay, "a shell is in the way: "+logging.Printable(kill.Message), "start the worker with exec, or have the trap forward the signal")
	case kill != nil && kill.blames(plan.Ignoring):
		e.fail(signalIgnored, "the signal is ignored: "+logging.Printable(kill.Message), "handle it, or name another way with --stop-signal, --stop-command or --stop-stdin")
	case kill != nil:
		e.fail(tooSlow, "too slow for the timeout: "+logging.Printable(kill.Message), shorter)
	case e.used > e.Grace:
		e.fail(tooSlow, "too slow for the grace period of "+e.Grace.String(), shorter)
	case complete == nil:
		e.fail(noOutcome, "drainit ended without saying how the stop went", "look for what killed drainit itself")
	default:
		e.judgeOutcome(complete)
	}
}

// judgeOutcome quotes drainit, which names each program and knows the likeliest fix.
func (e *evidence) judgeOutcome(complete *logLine) {
	c, fix := noOutcome, "read the timeline"
	switch complete.Outcome {
	case cut:
		c, fix = noHandler, "handle the signal, or run one job at a time with --repeat"
	case failed:
		c, fix = failureCode, "exit 0 after a clean stop, or declare the code with --success-code"
	case killed:
		c, fix = wasKilled, "find what sends SIGKILL, such as a wrapper or a memory limit, and give the worker the time to finish"
	default:
	}
	e.fail(c, logging.Printable(complete.Message), cmp.Or(logging.Printable(complete.Hint), fix))
}
