package main

import (
	"strings"

	"github.com/drainit/drainit/health"
	"github.com/drainit/drainit/internal/hint"
	"github.com/drainit/drainit/supervisor/lifecycle"
)

func (s *settings) healthOptions() []option {
	return []option{
		s.healthAddrOption("Serve `/ready`, `/live`, `/startup`, `/status` and `/metrics`. A bare port means every IPv4 and IPv6 address."),
		{name: "ready-check", value: "TARGET", repeats: true, fallback: "the service's port listens", set: s.addReadyCheck,
			help: "Ready only while all pass. `notify` waits for sd_notify's `READY=1`; `none` is ready once started."},
		{name: "live-check", value: "TARGET", repeats: true, set: onto(&s.LiveChecks, readTarget),
			help: "Live only while all pass. Counted once the service has been ready."},
		{name: "heartbeat", value: "PATH", set: s.setHeartbeat,
			help: "Live only while this file is touched or, with `notify`, while `WATCHDOG=1` arrives."},
		{name: "heartbeat-age", value: "DUR", fallback: "30s", set: into(&s.Timing.HeartbeatAge, readDuration),
			help: "The longest gap between heartbeats."},
		{name: "check-interval", value: "DUR", fallback: "2s", set: into(&s.Timing.Interval, readDuration),
			help: "Time between the runs of a check."},
		s.checkTimeoutOption(),
		{name: "check-failures", value: "N", fallback: "3", set: into(&s.Timing.Failures, readNumber(1, 1_000_000)),
			help: "Failures in a row that flip a check."},
		{name: "stop-if-unhealthy", set: into(&s.Lifecycle.StopIfUnhealthy, readSwitch),
			help: "Begin a graceful stop when liveness fails, and exit non-zero."},
		{name: "live-until", value: "POINT", fallback: "exit",
			set:  into(&s.Lifecycle.LiveUntil, readChoice(lifecycle.UntilExit, lifecycle.UntilStopSignal, lifecycle.UntilStopRequest)),
			help: "When liveness flips in a shutdown: `exit`, `stop-signal` or `stop-request`."},
	}
}

func (s *settings) healthAddrOption(help string) option {
	return option{name: "health-addr", value: "ADDR", help: help, set: func(text string) (err error) {
		if text, err = s.Env.Expand(text); err == nil {
			s.HealthAddr, err = health.ParseAddress(text)
		}
		return err
	}}
}

func (s *settings) checkTimeoutOption() option {
	return option{name: "check-timeout", value: "DUR", fallback: "1s", set: into(&s.Timing.Timeout, readDuration),
		help: "Limit for one run of a check."}
}

func (s *settings) addReadyCheck(text string) error {
	switch fold(text) {
	case "notify":
		s.ReadyNotify = true
	case "none":
		s.ReadyAtStart = true
	default:
		return onto(&s.ReadyChecks, readTarget)(text)
	}
	return nil
}

func (s *settings) setHeartbeat(text string) (err error) {
	if s.HeartbeatFile, s.HeartbeatNotify = "", fold(text) == "notify"; !s.HeartbeatNotify {
		s.HeartbeatFile, err = readWord(strings.TrimPrefix(strings.TrimSpace(text), "file:"))
	}
	return err
}

func (s *settings) checkHealth() error {
	ready := len(s.ReadyChecks) > 0 || s.ReadyNotify
	live := len(s.LiveChecks) > 0 || s.HeartbeatFile != "" || s.HeartbeatNotify
	switch {
	case ready && s.ReadyAtStart:
		return hint.New("--ready-check none contradicts the other --ready-check", "keep one of them")
	case s.Lifecycle.StopIfUnhealthy && !live:
		return hint.New("--stop-if-unhealthy has nothing to act on", "add --live-check or --heartbeat")
	case live && s.HealthAddr.Port == 0 && !s.Lifecycle.StopIfUnhealthy:
		return hint.New("nothing would read the result of --live-check or --heartbeat", "add --health-addr :8081, or --stop-if-unhealthy")
	case ready && !s.ReadsHealth():
		return hint.New("nothing would read the result of --ready-check", "add --health-addr :8081")
	}
	return nil
}
