package supervisor

import (
	"fmt"
	"strconv"
	"strings"
	"syscall"
	"time"

	"go.uber.org/zap/zapcore"

	"github.com/drainit/drainit/forward"
	"github.com/drainit/drainit/health"
	"github.com/drainit/drainit/internal/logging"
	"github.com/drainit/drainit/internal/platform"
	"github.com/drainit/drainit/internal/poll"
	"github.com/drainit/drainit/internal/procfs"
	"github.com/drainit/drainit/reaper"
	"github.com/drainit/drainit/supervisor/lifecycle"
)

const (
	shuttingDown = "shutting down"
	// maxNamed is how many processes a line, or a run of like lines, names.
	maxNamed = 10
	// daemonWindow is how soon a service must exit to be taken for one that
	// has put itself in the background.
	daemonWindow = 5 * time.Second
)

// reporting is what the endpoints and the log need beyond the lifecycle's state.
type reporting struct {
	monitor      *health.Monitor // nil when nothing reads health
	health       struct{ ready, dead, announced bool }
	unreadyTimer *poll.Timer
	startedAt    time.Duration
	memory       platform.Memory
	denials      int
}

func signalField(sig syscall.Signal) logging.Field {
	if sig == 0 {
		return logging.String("signal", "")
	}
	return logging.String("signal", "SIG"+forward.Name(sig))
}

func processFields(p procfs.Process) []logging.Field {
	return []logging.Field{logging.Int("pid", p.PID), logging.String("process", p.Name)}
}

func describe(p procfs.Process) string {
	switch {
	case p.PID == forward.Everyone:
		return "every remaining process"
	case p.PID < 0:
		return "process group " + strconv.Itoa(-p.PID)
	case p.Name == "":
		return "pid " + strconv.Itoa(p.PID)
	}
	return p.Name + " (pid " + strconv.Itoa(p.PID) + ")"
}

// stopLevel keeps quiet about tidying up after a command that simply ended.
func (s *supervisor) stopLevel() zapcore.Level {
	if s.state.Cause == lifecycle.Requested || s.state.Cause == lifecycle.Unhealthy {
		return zapcore.InfoLevel
	}
	return zapcore.DebugLevel
}

func (s *supervisor) elapsed() time.Duration { return s.now() - s.state.Began }

func (s *supervisor) logBegin() {
	why := "received SIG" + forward.Name(s.state.Request)
	switch s.state.Cause {
	case lifecycle.Unhealthy:
		why = "the service is unhealthy"
	case lifecycle.ServiceEnded, lifecycle.NeverStarted:
		return
	case lifecycle.Requested:
	}
	fields := []logging.Field{logging.String("cause", string(s.state.Cause)), signalField(s.state.Request)}
	limit := "with no timeout"
	if s.state.Timeout != lifecycle.Never {
		limit = "within " + s.state.Timeout.String()
		fields = append(fields, logging.Millis("timeout_ms", s.state.Timeout))
	}
	s.log.Info(logging.ShutdownRequested, why+": stopping "+limit, fields...)
}

// logHealth logs each change of readiness and liveness, once.
func (s *supervisor) logHealth() {
	ready, dead := s.state.Ready(), !s.state.Live()
	if ready != s.health.ready {
		s.health.ready = ready
		s.logEndpoint(logging.ReadinessChanged, health.Readiness, ready, s.state.Phase == lifecycle.Running)
	}
	if dead != s.health.dead {
		s.health.dead = dead
		s.logEndpoint(logging.LivenessChanged, health.Liveness, !dead, s.state.Failing)
	}
	if ready && !s.health.announced {
		s.health.announced = true
		s.notifyManager("READY=1")
	}
}

func (s *supervisor) logEndpoint(event logging.Event, role health.Role, up, byCheck bool) {
	level, state, reason := zapcore.InfoLevel, "not "+string(role), shuttingDown
	switch check := s.failing(role); {
	case up && s.monitor != nil && len(s.monitor.Checks) > 0:
		state, reason = string(role), "its checks pass"
	case up:
		state, reason = string(role), "the service has started"
	case byCheck && check != nil:
		level, reason = zapcore.WarnLevel, describeCheck(check)
	}
	if s.monitor == nil {
		level = zapcore.DebugLevel
	}
	s.log.Log(level, event, state+": "+reason, logging.Bool(string(role), up), logging.String("reason", reason))
}

func (s *supervisor) logDelivery(to procfs.Process, sig syscall.Signal, seesHandlers bool) {
	if s.delivered++; s.delivered == 1 && s.state.Cause == lifecycle.ServiceEnded && s.ended.Code() == 0 &&
		(s.state.Began-s.startedAt < daemonWindow || to.Session == to.PID) {
		s.log.Warn(logging.DaemonLeft, s.name+" exited with code 0 and left "+describe(to)+" running, which is being stopped",
			append(processFields(to), logging.Hint("if that is the service, keep it in the foreground or add --follow-daemon"))...)
	}
	level := s.stopLevel()
	if s.delivered > maxNamed {
		level = zapcore.DebugLevel
	}
	if level == zapcore.DebugLevel && !s.log.Verbose() {
		return
	}
	fields := append(processFields(to), signalField(sig))
	if seesHandlers {
		fields = append(fields, logging.Bool("handled", to.Handles(sig)), logging.Bool("shell", to.Shell))
	}
	s.log.Log(level, logging.StopSignalSent, "sent SIG"+forward.Name(sig)+" to "+describe(to), fields...)
}

func (s *supervisor) logDenied(p procfs.Process, sig syscall.Signal) {
	if s.denials++; s.denials <= maxNamed {
		reason, fix := forward.Straggler{Cause: forward.Denied}.Describe()
		s.log.Warn(logging.SignalDenied, describe(p)+" "+reason, append(processFields(p), signalField(sig), logging.Hint(fix))...)
	}
}

func (s *supervisor) logExit(pid int, status reaper.Status) {
	if s.log.Verbose() {
		p := s.seen[pid]
		p.PID = pid
		s.log.Debug(logging.ProcessExited, describe(p)+" "+forward.DescribeExit(status),
			append(processFields(p), logging.Int("exit_code", status.Code()), signalField(status.Signal))...)
	}
}

func (s *supervisor) logStillWaiting() {
	var stragglers []forward.Straggler
	var waits []string
	holds := len(s.openHolds())
	if s.state.Phase == lifecycle.Draining {
		waits = append(waits, "the drain delay")
	}
	if s.state.WaitsForConnections() {
		waits = append(waits, s.describeConnections())
	}
	if holds > 0 {
		waits = append(waits, count(holds, "hold"))
	}
	if s.running != "" {
		waits = append(waits, "--"+s.hookName(s.running))
	}
	if s.state.Phase == lifecycle.Stopping || holds > 0 {
		snapshot, _ := s.snapshot()
		for _, straggler := range s.stragglers(snapshot) {
			if s.state.Phase == lifecycle.Stopping || straggler.Cause == forward.Holding {
				stragglers = append(stragglers, straggler)
			}
		}
	}
	level := zapcore.WarnLevel
	if s.state.Phase == lifecycle.Draining {
		level = zapcore.InfoLevel
	}
	message := "still waiting after " + logging.Round(s.elapsed())
	if len(waits) > 0 {
		message += " for " + strings.Join(waits, " and ")
	}
	s.logStragglers(level, logging.StillWaiting, message, stragglers, logging.Int("holds", holds))
}

func (s *supervisor) logKill(stragglers []forward.Straggler) {
	s.logStragglers(zapcore.WarnLevel, logging.KillSent, "sent SIGKILL after "+logging.Round(s.elapsed()), stragglers)
}

func (s *supervisor) logStragglers(level zapcore.Level, event logging.Event, message string, stragglers []forward.Straggler, fields ...logging.Field) {
	var objects [][]logging.Field
	fix, separator := "", ": "
	for _, straggler := range stragglers[:min(len(stragglers), maxNamed)] {
		reason, ownFix := straggler.Describe()
		message += separator + describe(straggler.Process) + " " + reason
		objects = append(objects, append(processFields(straggler.Process), logging.String("cause", string(straggler.Cause))))
		if separator = "; "; fix == "" {
			fix = ownFix
		}
	}
	if more := len(stragglers) - maxNamed; more > 0 {
		message += "; and " + strconv.Itoa(more) + " more"
	}
	if fix == "" && event == logging.KillSent {
		fix = "if the work needs longer, raise --timeout and the platform's grace period"
	}
	s.log.Log(level, event, message, append(fields, logging.Millis("elapsed_ms", s.elapsed()),
		logging.List("processes", objects), logging.Hint(fix))...)
}

func (s *supervisor) logComplete() {
	s.logOutOfMemory()
	s.logHealth()
	code := s.state.ExitCode()
	s.log.Log(s.stopLevel(), logging.ShutdownComplete, fmt.Sprintf("stopped in %s with exit code %d", logging.Round(s.elapsed()), code),
		logging.Int("exit_code", code), logging.Millis("elapsed_ms", s.elapsed()))
}

// logOutOfMemory tells an OOM kill from a timeout, which has the same code. Only
// as PID 1 is the cgroup sure to be the service's alone, so elsewhere the
// service's own status must agree.
func (s *supervisor) logOutOfMemory() {
	killed := s.ended.Code() == 128+int(syscall.SIGKILL) && !s.state.Killed
	if !killed && s.pid != 1 || s.memory.Kills() == 0 {
		return
	}
	message := "the kernel's OOM killer ended the service: it ran out of memory"
	if !killed {
		message = "the kernel's OOM killer ended " + strconv.Itoa(s.memory.Kills()) + " of the container's processes: it ran out of memory"
	}
	fields := []logging.Field{logging.Hint("raise the memory limit, or use less; files in an in-memory file system count too")}
	if limit := s.memory.Limit(); limit > 0 {
		message += fmt.Sprintf(" (the limit is %d MiB)", limit>>20)
		fields = append(fields, logging.Int("memory_limit_bytes", limit))
	}
	s.log.Log(zapcore.ErrorLevel, logging.OutOfMemory, message, fields...)
}
