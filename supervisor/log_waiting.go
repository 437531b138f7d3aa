package supervisor

import (
	"strconv"
	"strings"

	"go.uber.org/zap/zapcore"

	"github.com/drainit/drainit/forward"
	"github.com/drainit/drainit/internal/logging"
	"github.com/drainit/drainit/supervisor/lifecycle"
)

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
