package main

import (
	"reflect"
	"slices"
	"strings"

	"github.com/drainit/drainit/health"
	"github.com/drainit/drainit/internal/account"
	"github.com/drainit/drainit/internal/environ"
	"github.com/drainit/drainit/internal/handover"
	"github.com/drainit/drainit/internal/platform"
	"github.com/drainit/drainit/internal/self"
	"github.com/drainit/drainit/supervisor"
)

// spentBy lists the options whose work is done at each point where drainit
// executes itself again. The new copy is not given them: they may hold passwords.
var spentBy = map[supervisor.Point][]string{
	supervisor.AfterDrop:  {"env-file", "env-defaults", "env", "secret", "wait-for", "wait-timeout", "pre-start", "umask", "mkdir", "user"},
	supervisor.AfterSetup: {"chdir", "setup"},
}

// ownPrefixes begin the variables that are addressed to drainit.
var ownPrefixes = []string{variablePrefix, "TINI_", "DUMB_INIT_", health.NotifySocketVar + "=", "WATCHDOG_"}

// takeOver returns the arguments and the variables to read the settings from. They
// are the process's own, unless an earlier copy of drainit has handed over.
func takeOver(args []string, env environ.Env) ([]string, environ.Env, supervisor.Renewal, error) {
	state, args, err := handover.Take(args)
	if state == nil {
		return args, env, supervisor.Renewal{}, err
	}
	return args, state.Settings, supervisor.Renewal{Handed: state, ServiceEnv: env}, account.AfterExec()
}

// renewal completes r with the way to configure the next copy as this one was,
// from line and env.
func (s *settings) renewal(r supervisor.Renewal, line *commandLine, env environ.Env) supervisor.Renewal {
	r.Remainder = func(point supervisor.Point, service environ.Env) ([]string, handover.State) {
		spent := append([]string{"health-addr"}, spentBy[point]...)
		var args []string
		if s.HealthAddr.Port != 0 { // with its variables expanded
			args = append(args, "--health-addr="+s.HealthAddr.String())
		}
		for _, flag := range line.flags {
			if !slices.Contains(spent, flag.name) {
				args = append(args, "--"+flag.name+"="+flag.text)
			}
		}
		settings := s.shareable(env, service)
		for _, name := range spent {
			settings = settings.Without((&option{name: name}).variable())
		}
		return slices.Concat(args, []string{"--"}, line.rest), handover.State{Settings: settings, Facts: handover.Facts{Log: s.log.Descriptor}}
	}
	return r
}

// shareable returns env without the values that the service is not given, but for
// those that drainit's own settings or its view of the platform depend on.
func (s *settings) shareable(env, service environ.Env) environ.Env {
	given := map[string]bool{}
	for _, entry := range service {
		given[entry] = true
	}
	for _, entry := range env {
		if given[entry] || slices.ContainsFunc(ownPrefixes, func(prefix string) bool { return strings.HasPrefix(entry, prefix) }) {
			continue
		}
		without := slices.DeleteFunc(slices.Clone(env), func(other string) bool { return other == entry })
		if reflect.DeepEqual(platform.Detect(without, self.PID), s.platform) {
			env = without
		}
	}
	return env
}
