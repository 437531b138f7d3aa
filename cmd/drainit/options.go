package main

import (
	"github.com/drainit/drainit/internal/logging"
)

// groups returns the supervisor's options, which set s.
func (s *settings) groups() []group {
	return []group{
		{"Stopping", s.stopOptions()},
		{"Traffic", s.trafficOptions()},
		{"Signals and exit", s.signalOptions()},
		{"Health", s.healthOptions()},
		{"Starting", s.startOptions()},
		{"Logging", s.logOptions()},
	}
}

func (s *settings) logOptions() []option {
	return []option{
		{name: "verbose", short: "v", set: when(func() { s.log.Level = logging.DebugLevel }),
			help: "Log debug lines too."},
		{name: "quiet", short: "q", set: when(func() { s.log.Level = logging.WarnLevel }),
			help: "Log only warnings and errors."},
		{name: "log-format", value: "FORMAT", fallback: "auto", set: into(&s.log.Format, readChoice(logging.Auto, logging.JSON, logging.Text)),
			help: "How log lines are written: `json`, `text`, or `auto` for text on a terminal and JSON elsewhere."},
	}
}
