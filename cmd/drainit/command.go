package main

import (
	"slices"
	"strings"

	"github.com/drainit/drainit/internal/logging"
	"github.com/drainit/drainit/internal/program"
	"github.com/drainit/drainit/supervisor"
)

// commandChoice is how the arguments relate to --default-command.
type commandChoice struct {
	defaultCommand program.Line
	other          bool // they are another command, such as a shell
	skipped        bool // and something that was asked for is left out
}

// chooseCommand sets the command from the arguments and --default-command.
func (s *settings) chooseCommand(args []string) {
	line := s.defaultCommand
	if s.Command = args; line == nil {
		return
	}
	var typed []string
	for i := range line {
		typed = append(typed, line[i:].Name())
	}
	beginsWith := func(words []string) bool { return len(args) >= len(words) && slices.Equal(args[:len(words)], words) }
	switch expanded, err := line.Words(s.Env); {
	case len(args) == 0 || strings.HasPrefix(args[0], "-"):
		s.Command, s.DefaultWords = slices.Concat(typed, args), line
	case beginsWith(typed):
		s.DefaultWords = line
	default:
		s.other = err != nil || !beginsWith(expanded)
	}
}

// skipServiceSteps leaves out the waits, hooks and checks for another command. The
// endpoints stay, since a HEALTHCHECK still asks, and so does the way to stop.
func (s *settings) skipServiceSteps() {
	if !s.other {
		return
	}
	l := &s.Lifecycle
	s.skipped = len(s.WaitFor)+len(s.PreStart)+len(s.Setup)+len(s.ReadyChecks)+len(s.LiveChecks) > 0 ||
		l.Repeat || l.PreStop || l.Ask || l.PostStop || s.ReadyNotify || s.HeartbeatNotify || s.HeartbeatFile != ""
	s.WaitFor, s.PreStart, s.Setup = nil, nil, nil
	s.PreStop, s.StopCommand, s.StopStdin, s.PostStop = nil, nil, "", nil
	if l.Ask && len(l.Ladder) > 0 && l.Ladder[0].After > 0 { // its times count from a first step that is gone
		l.Ladder = nil
	}
	l.PreStop, l.Ask, l.PostStop, l.StopIfUnhealthy, l.Repeat = false, false, false, false, false
	s.ChecksConfig = supervisor.ChecksConfig{HealthAddr: s.HealthAddr, Timing: s.Timing, ReadyAtStart: true}
}

func (s *settings) logSkipped(log *logging.Logger) {
	if s.skipped {
		log.Info(logging.OtherCommand, "skipping the waits, hooks, checks and --repeat: the command does not begin with the words of --default-command")
	}
}
