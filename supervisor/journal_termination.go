package supervisor

import (
	"cmp"
	"syscall"

	"github.com/drainit/drainit/forward/plan"
	"github.com/drainit/drainit/internal/holds"
	"github.com/drainit/drainit/internal/lifecycle"
	"github.com/drainit/drainit/internal/logging"
)

// cause returns the termination message: why the container ended badly, if the service's
// own output cannot tell. Under FallbackToLogsOnError, Kubernetes shows the end of
// that output after a non-zero exit, but only if there is no message.
func (j *journal) cause() string {
	outcome, failed := j.state.Outcome(), j.state.ExitCode() != 0
	switch cause := j.state.Cause; {
	case j.state.HookFailed:
		return ""
	case cause == lifecycle.NeverStarted:
		return j.startFailure
	case cause == lifecycle.ServiceEnded && failed && j.ended.Signal != syscall.SIGKILL:
		return "" // a crash, whatever became of the processes that it left
	case outcome == lifecycle.Killed, outcome == lifecycle.Cut:
		return cmp.Or(j.kill, j.summary())
	case cause == lifecycle.Unhealthy:
		return "stopped because the service was unhealthy"
	case cause == lifecycle.LowOnMemory:
		return "stopped because memory was running out"
	case outcome == lifecycle.Failed && !failed: // the exit code hides it
		return j.summary()
	}
	return ""
}

// graceEnding warns that the platform's SIGKILL is near, and returns the termination
// message that stands if it comes. stage is the current one, or nil.
func (j *journal) graceEnding(stage stageHandler, stragglers []plan.Straggler, openHolds []holds.Hold) string {
	const fix = "if the work needs longer, raise the platform's grace period, and set --timeout a little below it"
	message := "the platform may send SIGKILL in " + logging.Round(max(j.state.GraceEnd()-j.loop.Now(), 0)) +
		", at the end of an assumed grace period of " + j.state.Grace.String() + "; still waiting"
	if stage != nil {
		message += " for " + stage.describe()
	}
	return j.stragglers(logging.WarnLevel, logging.GracePeriodEnding, message, rank(stragglers, openHolds), fix) + "; " + fix
}
