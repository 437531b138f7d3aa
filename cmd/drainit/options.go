package main

import (
	"os"
	"strings"
	"syscall"

	"go.uber.org/zap/zapcore"

	"github.com/drainit/drainit/forward"
	"github.com/drainit/drainit/health"
	"github.com/drainit/drainit/internal/environ"
	"github.com/drainit/drainit/internal/hint"
	"github.com/drainit/drainit/internal/logging"
	"github.com/drainit/drainit/internal/program"
	"github.com/drainit/drainit/internal/sigset"
	"github.com/drainit/drainit/supervisor/lifecycle"
)

// groups returns the supervisor's options, which set s.
func (s *settings) groups() []group {
	return []group{
		{"Stopping", s.stopOptions()},
		{"Signals and exit", s.signalOptions()},
		{"Health", s.healthOptions()},
		{"Starting", s.startOptions()},
		{"Logging", s.logOptions()},
	}
}

func (s *settings) stopOptions() []option {
	l := &s.Lifecycle
	return []option{
		{name: "timeout", short: "t", value: "DUR", fallback: "auto", set: s.setTimeout,
			help: "Time from the stop request to SIGKILL, every wait included. `none` never kills. `auto` is 9.5s on Cloud Run, none as PID 1 or on another container platform, and otherwise 10s."},
		{name: "drain-delay", value: "DUR", fallback: "0", set: into(&l.DrainDelay, readDelay),
			help: "Keep serving this long after readiness fails. It must be below the timeout."},
		{name: "drain-connections", value: "PORT", set: s.setDrainPort,
			help: "Then wait for the requests in flight on this port. It needs a finite timeout."},
		{name: "holds", set: into(&s.Holds, readSwitch),
			help: "Accept holds, and wait for them before stopping the service."},
		{name: "stop-on", value: "SIG,...", repeats: true, fallback: "TERM,INT", set: each(s.addStopOn),
			help: "Signals that request a stop."},
		{name: "stop-signal", value: "SIG[@DUR]", repeats: true, fallback: "the signal received", set: each(onto(&l.Ladder, readRung)),
			help: "What the service gets. Repeat it for a ladder: `TERM`, then `INT@5s`, 5 s after the first step."},
		{name: "stop-command", value: "CMD", set: into(&s.StopCommand, program.Split),
			help: "Run this in place of the first signal. If it fails, signal."},
		{name: "stop-stdin", value: "TEXT", set: into(&s.StopStdin, readText),
			help: "Write this line to the service's stdin in place of the first signal. If it is not read, signal."},
		{name: "pre-stop", value: "CMD", set: into(&s.PreStop, program.Split),
			help: "Run this just before the stop signal."},
		{name: "post-stop", value: "CMD", set: into(&s.PostStop, program.Split),
			help: "Run this after the service, however it ended, with `$DRAINIT_EXIT_CODE`."},
		{name: "hook-timeout", value: "DUR", fallback: "10s", set: into(&l.HookTimeout, readLimit),
			help: "Limit for each of the four above, or `none`."},
		{name: "group", short: "g", set: into(&s.Group, readSwitch),
			help: "Send signals to the service's whole process group."},
		{name: "follow-daemon", set: into(&l.FollowDaemon, readSwitch),
			help: "A service that forks and exits 0 lives on in what it left."},
		{name: "fail-if-interrupted", set: into(&l.FailIfInterrupted, readSwitch),
			help: "After a stop request, exit with 128+signal where the service exits 0. For jobs."},
	}
}

func (s *settings) signalOptions() []option {
	return []option{
		{name: "rewrite", short: "r", value: "FROM:TO", repeats: true, set: each(s.addRewrite),
			help: "Forward FROM as TO; `0` drops it. A stop request stays one unless it is dropped."},
		{name: "success-code", short: "e", value: "N", repeats: true, set: each(onto(&s.Lifecycle.SuccessCodes, readNumber(0, 255))),
			help: "Report exit code N as 0."},
		{name: "parent-death-signal", short: "p", value: "SIG", set: into(&s.ParentDeath, forward.Parse),
			help: "drainit gets SIG when its own parent dies."},
		{name: "subreaper", short: "s", set: when(func() {}),
			help: "Adopt orphans when not PID 1. Always on; accepted as tini spells it."},
		{name: "single-child", short: "c", set: when(func() { s.Group = false }),
			help: "The opposite of `--group`, and the default; accepted as dumb-init spells it."},
		{name: "warn-reaped", short: "w", set: into(&s.LogOrphans, readSwitch),
			help: "Log each orphan that is reaped."},
	}
}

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

func (s *settings) startOptions() []option {
	return []option{
		{name: "env-file", value: "PATH", repeats: true, set: onto(&s.EnvSources, readEnvFile),
			help: "Set variables from a file. Values are literal."},
		{name: "env", value: "KEY=VALUE", repeats: true, set: onto(&s.EnvSources, readEnv),
			help: "Set a variable. `${VAR}` and `${VAR:-default}` expand in the value."},
		{name: "secret", value: "NAME", repeats: true, set: each(onto(&s.Secrets, readName)),
			help: "Set NAME from the file that `NAME_FILE` names, and unset `NAME_FILE`."},
		{name: "expand", set: into(&s.Expand, readSwitch),
			help: "Expand `$VAR`, `${VAR}` and `${VAR:-default}` in the service's arguments."},
		{name: "wait-for", value: "TARGET", repeats: true, set: onto(&s.WaitFor, readTarget),
			help: "Wait for a dependency. All are tried at once."},
		{name: "wait-timeout", value: "DUR", fallback: "60s", set: into(&s.WaitTimeout, readLimit),
			help: "Limit for that wait, or `none`."},
		{name: "pre-start", value: "CMD|DIR", repeats: true, set: onto(&s.PreStart, readPreStart),
			help: "Run a command, or a directory's executables by name, before the user drop. Lines `KEY=value` appended to `$DRAINIT_EXPORT` set variables."},
		{name: "user", short: "u", value: "USER[:GROUP]", set: into(&s.User, readUser),
			help: "Become this user after the pre-start hooks, drainit included."},
		{name: "chdir", value: "DIR", set: into(&s.Dir, readWord),
			help: "The service's working directory."},
		{name: "umask", value: "MODE", set: into(&s.Umask, readUmask),
			help: "The service's umask, in octal."},
	}
}

func (s *settings) logOptions() []option {
	return []option{
		{name: "verbose", short: "v", set: when(func() { s.log.Level = zapcore.DebugLevel }),
			help: "Log debug lines too."},
		{name: "quiet", short: "q", set: when(func() { s.log.Level = zapcore.WarnLevel }),
			help: "Log only warnings and errors."},
		{name: "log-format", value: "FORMAT", fallback: "auto", set: into(&s.log.Format, readChoice(logging.Auto, logging.JSON, logging.Text)),
			help: "`json`, `text`, or `auto` for text on a terminal and JSON elsewhere."},
	}
}

func (s *settings) setTimeout(text string) (err error) {
	if s.timeout = 0; fold(text) != "auto" {
		s.timeout, err = readLimit(text)
	}
	return err
}

func (s *settings) setDrainPort(text string) (err error) {
	if s.DrainPort = strings.TrimSpace(text); !strings.Contains(text, "${") {
		_, err = health.ParseAddress(text)
	}
	return err
}

func (s *settings) addStopOn(text string) error {
	sig, err := readIncoming(text)
	if err == nil {
		s.Lifecycle.StopOn |= sigset.Of(sig)
	}
	return err
}

func (s *settings) addRewrite(text string) error {
	fromText, toText, found := strings.Cut(text, ":")
	if !found {
		return hint.New("it does not have the form FROM:TO", "write TERM:QUIT to replace a signal, or HUP:0 to drop one")
	}
	var to syscall.Signal
	from, err := readIncoming(fromText)
	if err == nil && strings.TrimSpace(toText) != "0" {
		to, err = forward.Parse(toText)
	}
	s.Lifecycle.Rewrites[from] = to
	return err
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

func readEnvFile(text string) (environ.Source, error) {
	path, err := readWord(text)
	return environ.Source{File: path}, err
}

func readEnv(text string) (source environ.Source, err error) {
	name, value, found := strings.Cut(strings.TrimSuffix(text, "\r"), "=")
	if !found {
		return source, hint.New("it has no =", "write --env KEY=VALUE")
	}
	source.Name, err = readName(name)
	source.Value = value
	return source, err
}

func readName(text string) (string, error) {
	if text = strings.TrimSpace(text); !environ.IsName(text) {
		return "", hint.New("it does not name a variable", "use letters, digits and _, as in DB_PASSWORD")
	}
	return text, nil
}

func readPreStart(text string) (_ string, err error) {
	text = strings.TrimSpace(text)
	if info, statErr := os.Stat(text); statErr != nil || !info.IsDir() {
		_, err = program.Split(text)
	}
	return text, err
}

func readUser(text string) (string, error) {
	text = strings.TrimSpace(text)
	if name, groupName, _ := strings.Cut(text, ":"); name == "" || strings.Contains(groupName, ":") {
		return "", hint.New("it does not have the form USER or USER:GROUP", "write names or numbers, as in app or 1000:1000")
	}
	return text, nil
}
