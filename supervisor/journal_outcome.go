package supervisor

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/drainit/drainit/forward"
	"github.com/drainit/drainit/internal/lifecycle"
	"github.com/drainit/drainit/internal/logging"
	"github.com/drainit/drainit/internal/process"
)

// killer is who sent a SIGKILL. The values are public: see docs/logs.md.
type killer string

const (
	byDrainit killer = "drainit"
	byKernel  killer = "kernel"
	byWrapper killer = "wrapper"
	byOther   killer = "other"
)

// complete logs the last line, which says whether the work was saved.
func (j *journal) complete() {
	j.outOfMemory()
	j.health()
	outcome, code, endings := j.state.Outcome(), j.state.ExitCode(), j.state.Endings()
	level := [...]logging.Level{logging.InfoLevel, logging.InfoLevel, logging.InfoLevel, logging.WarnLevel, logging.ErrorLevel, logging.ErrorLevel}[outcome]
	// A command that exits by itself says all in its code, and Ctrl-C is no crash.
	crashed := j.ended.Signal != 0 && (j.ended.Signal != syscall.SIGINT || !j.terminal.Exists())
	if j.stopLevel() == logging.DebugLevel && !crashed && !j.state.Killed {
		level = logging.DebugLevel
	}

	message := "stopped in " + logging.Round(j.elapsed()) + " with exit code " + strconv.Itoa(code)
	if j.state.EndedScript() {
		message += ", since drainit ended a script and the rest of it did not run"
	}
	if j.state.OutputDiscarded {
		message += ", and some output was discarded, because the script that was to read it had been paused"
	}
	var programs [][]logging.Field
	fix := ""
	for _, e := range endings {
		programs, fix = append(programs, j.endingFields(e, endings)), cmp.Or(fix, j.remedy(e))
	}
	j.log.Log(level, logging.ShutdownComplete, strings.TrimSuffix(message+"; "+outcome.String()+": "+j.describeEndings(endings), ": "),
		logging.String("outcome", outcome.String()), logging.Int("exit_code", code), logging.Millis("elapsed_ms", j.elapsed()),
		logging.List("programs", programs), logging.Hint(fix))
}

// cause returns why the container ended badly, or "" if it did not.
func (j *journal) cause() string {
	outcome := j.state.Outcome()
	switch {
	case outcome != lifecycle.Clean:
		return cmp.Or(j.startFailure, j.kill, outcome.String()+": "+j.describeEndings(j.state.Endings()))
	case j.state.Cause == lifecycle.Unhealthy:
		return "stopped because the service was unhealthy"
	case j.state.Cause == lifecycle.LowOnMemory:
		return "stopped because memory was running out"
	}
	return ""
}

// parentOf tells apart programs of the same name.
func parentOf(e lifecycle.Ending, all []lifecycle.Ending) string {
	if slices.ContainsFunc(all, func(other lifecycle.Ending) bool { return other.Name == e.Name && other.PID != e.PID }) {
		return e.Parent
	}
	return ""
}

func (j *journal) endingFields(e lifecycle.Ending, all []lifecycle.Ending) []logging.Field {
	fields := []logging.Field{
		logging.Int("pid", e.PID), logging.String("process", e.Name), logging.String("parent", parentOf(e, all)),
		logging.String("outcome", e.Outcome.String()), signalField(e.Signal), logging.String("killed_by", string(j.killerOf(e))),
	}
	if !e.Unknown {
		fields = append(fields, logging.Int("exit_code", e.Code()))
	}
	return fields
}

func (j *journal) describeEndings(endings []lifecycle.Ending) string {
	var each []string
	for _, e := range endings {
		text := describe(process.Process{ID: process.ID{PID: e.PID}, Name: e.Name})
		if parent := parentOf(e, endings); parent != "" {
			text += " below " + parent
		}
		switch by := j.killerOf(e); {
		case e.Unknown:
			text += " has ended"
		case by != "":
			text += " was sent SIGKILL by " + map[killer]string{
				byDrainit: "drainit", byKernel: "the kernel's OOM killer", byWrapper: "a wrapper, most likely " + e.Parent, byOther: "another process",
			}[by]
		case e.Forced:
			text += " was made to cut its requests"
		default:
			text += " " + forward.DescribeExit(e.Status)
		}
		each = append(each, text)
	}
	return strings.Join(each, ", ")
}

// killerOf has no sender to go by, since the kernel records none. It is "" for any other end.
func (j *journal) killerOf(e lifecycle.Ending) killer {
	switch {
	case e.Signal != syscall.SIGKILL:
		return ""
	case e.ByDrainit:
		return byDrainit
	case j.memory.group.Kills() > 0:
		return byKernel
	case e.ParentHadSignal:
		return byWrapper
	}
	return byOther
}

func (j *journal) remedy(e lifecycle.Ending) string {
	switch by := j.killerOf(e); {
	case by == byDrainit || e.Forced:
		return j.moreTime()
	case by == byWrapper:
		return "lengthen the time that " + e.Parent + " allows its workers to stop, such as pm2's kill_timeout"
	case e.Outcome == lifecycle.Cut && !j.state.Started:
		return "to let a hook finish however long it takes, add --holds and run it with drainit hold"
	case e.Outcome == lifecycle.Cut && j.state.Cause != lifecycle.ServiceEnded:
		return "if it can have work in hand, give it a handler for SIG" + forward.Name(cmp.Or(e.Signal, syscall.SIGTERM)) +
			" that finishes it, or run one job at a time with --repeat"
	}
	return ""
}

func (j *journal) moreTime() string {
	if j.config.FixedWindow {
		return "Cloud Run's window is fixed: make each unit of work shorter, or save a checkpoint on the signal"
	}
	return "if the work needs longer, raise --timeout and the platform's grace period"
}
