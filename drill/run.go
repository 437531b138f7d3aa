package drill

import (
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/drainit/drainit/forward"
	"github.com/drainit/drainit/internal/logging"
)

const (
	// killMargin lets drainit's own SIGKILL, which names who was left, come first.
	killMargin = 500 * time.Millisecond
	// unitShare keeps the latest stop inside the unit of work.
	unitShare = 0.9
)

// run is one start and stop of the command.
type run struct {
	*drill
	outcome
	observed

	*child // the drainit under test

	output *lines
	began  time.Duration
}

func (r *run) perform(fraction float64) (err error) {
	if r.output, err = newLines(r.loop, r.sawOutput); err != nil {
		return err
	}
	defer r.output.close()
	log, err := newLines(r.loop, r.sawLog)
	if err != nil {
		return err
	}
	defer log.close()
	if err := r.begin(log); err != nil {
		return err
	}

	if r.awaitMoment(fraction) {
		r.output.flush()
		r.stop()
	}
	r.killAll(r.child, r.service)
	r.ExitCode = r.code
	r.output.flush()
	log.flush()
	if r.startErr != nil {
		return r.startErr
	}
	r.judge()
	if r.Verify != nil && !r.stopped {
		err = r.verify()
	}
	r.conclude()
	return err
}

func (r *run) begin(log *lines) (err error) {
	_, _ = unix.FcntlInt(uintptr(log.writeEnd), unix.F_SETFD, 0)
	defer unix.CloseOnExec(log.writeEnd)
	r.began = r.loop.Now()
	r.child, err = r.start(append([]string{r.self}, r.Args...), r.Env.With(LogVar, strconv.Itoa(log.writeEnd)), r.output.writeEnd)
	return err
}

// awaitMoment waits for the moment of the stop, and reports whether it came.
func (r *run) awaitMoment(fraction float64) bool {
	triggered := func() bool {
		if r.AfterLine != "" && strings.Contains(string(r.output.partial), r.AfterLine) { // a prompt has no line end
			r.output.flush()
		}
		return r.exited() || r.service != 0 && (r.AfterLine == "" || r.triggers > 0)
	}
	if !r.await(r.StartTimeout, triggered) {
		r.fail(neverBegan, "the service did not start and print "+strconv.Quote(r.AfterLine)+" within "+r.StartTimeout.String(),
			"check the text, and that output to a pipe is not buffered (PYTHONUNBUFFERED=1); or raise --start-timeout")
		return false
	}
	delay := time.Duration(float64(r.After)*(1+fraction) + float64(r.unit)*unitShare*fraction)
	r.StopAfter = delay.Milliseconds()
	if r.Kill && r.AfterLine != "" && r.Number == 1 && r.Runs > 1 {
		// SIGKILL leaves no drain to time, so the unit lasts until the text comes again.
		from := r.loop.Now()
		r.await(r.Window, func() bool { return r.exited() || r.triggers > 1 })
		if r.unit = r.loop.Now() - from; r.exited() && r.triggers > 0 && r.code == 0 {
			return false
		}
	}
	if r.await(delay, r.exited) && r.startErr == nil {
		r.fail(exitedEarly, "the command exited with code "+strconv.Itoa(r.code)+" before the stop",
			"give it work that lasts, or stop earlier with --after or --after-line")
	}
	return !r.exited() && !r.stopped
}

func (r *run) stop() {
	r.requested, r.requestedAt = true, r.loop.Now()
	if r.Kill {
		r.note(r.requestedAt, "request", "SIGKILL to every process")
		return
	}
	r.note(r.requestedAt, "request", "stop requested with SIG"+forward.Name(r.Request))
	r.signal(r.Request)
	if !r.await(r.Window+killMargin, r.exited) {
		r.note(r.loop.Now(), "kill", "the window is over: SIGKILL to every process")
	}
}

func (r *run) verify() error {
	said := ""
	output, err := newLines(r.loop, func(line string) { said = line })
	if err != nil {
		return err
	}
	defer output.close()
	c, err := r.start(r.Verify, r.Env, output.writeEnd)
	if err != nil {
		return err
	}
	verdict := "did not finish within " + r.StartTimeout.String()
	if r.await(r.StartTimeout, c.exited) {
		verdict = c.ending
	}
	passed := c.exited() && c.code == 0
	r.killAll(c, 0)
	output.flush()
	r.note(r.loop.Now(), "verify", "--verify "+verdict)
	if !passed {
		r.fail(verifyFailed, strings.TrimSuffix("--verify "+verdict+": "+shorten(said), ": "),
			"save each result outside the container before acknowledging it, in a way that is safe to repeat")
	}
	return nil
}

func shorten(line string) string {
	const longest = 160
	if len(line) > longest {
		line = line[:longest] + "..."
	}
	return logging.Printable(line)
}
