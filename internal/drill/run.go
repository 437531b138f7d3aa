package drill

import (
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/drainit/drainit/forward"
	"github.com/drainit/drainit/internal/logging"
	"github.com/drainit/drainit/internal/procfs"
	"github.com/drainit/drainit/internal/program"
	"github.com/drainit/drainit/reaper"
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

	output  *lines
	pid     int // of the drainit under test, until it is reaped
	began   time.Duration
	endedAt time.Duration
}

func (r *run) exited() bool { return r.pid == 0 }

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
	if err := r.start(log); err != nil {
		return err
	}

	if r.awaitMoment(fraction) {
		r.output.flush()
		r.stop()
	}
	r.killAll()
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

func (r *run) start(log *lines) (err error) {
	_, _ = unix.FcntlInt(uintptr(log.writeEnd), unix.F_SETFD, 0)
	r.began = r.loop.Now()
	r.pid, err = r.startChild(append([]string{r.self}, r.Args...), r.Env.With(LogVar, strconv.Itoa(log.writeEnd)), r.output,
		func(status reaper.Status) { r.pid, r.ExitCode, r.endedAt = 0, status.Code(), r.loop.Now() })
	log.closeWriteEnd()
	return err
}

func (r *run) startChild(args, env []string, output *lines, exited func(reaper.Status)) (int, error) {
	null, err := unix.Open("/dev/null", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err == nil {
		defer unix.Close(null)
	}
	defer output.closeWriteEnd()
	return program.Start(r.reaper, reaper.Command{Args: args, Env: env, Stdio: [3]int{max(null, 0), output.writeEnd, output.writeEnd}}, exited)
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
		if r.unit = r.loop.Now() - from; r.exited() && r.triggers > 0 && r.ExitCode == 0 {
			return false
		}
	}
	if r.await(delay, r.exited) && r.startErr == nil {
		r.fail(exitedEarly, "the command exited with code "+strconv.Itoa(r.ExitCode)+" before the stop",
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
	_ = forward.Send(r.pid, r.Request)
	if !r.await(r.Window+killMargin, r.exited) {
		r.note(r.loop.Now(), "kill", "the window is over: SIGKILL to every process")
	}
}

// killAll ends whatever the run has left, as the end of a container does.
func (r *run) killAll() {
	if !r.exited() {
		forward.KillTree(r.pid)
		if procfs.Look() == procfs.Blind || !r.reaper.Adopts() {
			_ = forward.Send(-r.service, syscall.SIGKILL)
		}
	}
	interrupted := r.stopped
	r.stopped = false // or await would not wait
	for range 200 {
		if r.await(10*time.Millisecond, func() bool { return !r.reaper.HasChildren() }) {
			break
		}
		forward.KillDescendants(unix.Getpid())
	}
	r.stopped = r.stopped || interrupted
}

func (r *run) verify() error {
	said := ""
	output, err := newLines(r.loop, func(line string) { said = line })
	if err != nil {
		return err
	}
	defer output.close()
	verdict := "did not finish within " + r.StartTimeout.String()
	r.pid, err = r.startChild(r.Verify, r.Env, output, func(status reaper.Status) {
		if r.pid = 0; status.Signal != syscall.SIGKILL {
			verdict = forward.DescribeExit(status)
		}
	})
	if err != nil {
		return err
	}
	r.await(r.StartTimeout, r.exited)
	r.service = 0
	r.killAll()
	output.flush()
	r.note(r.loop.Now(), "verify", "--verify "+verdict)
	if verdict != forward.DescribeExit(reaper.Status{}) {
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
