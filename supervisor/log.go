package supervisor

import (
	"fmt"
	"strconv"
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
		s.logLiveness() // the cause before its effect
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
		if p.Name == "" && pid == s.group {
			p.Name = s.name
		}
		s.log.Debug(logging.ProcessExited, describe(p)+" "+forward.DescribeExit(status),
			append(processFields(p), logging.Int("exit_code", status.Code()), signalField(status.Signal))...)
	}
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
