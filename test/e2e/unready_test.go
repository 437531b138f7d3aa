package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/drainit/drainit/test/rig"
)

func TestServerThatNeverComesUpIsWarnedOf(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		flags flags
		hint  string
	}{
		"$PORT":                    {flags{"--live-check", ":${PORT}"}, "--ready-check none"},
		"a ready check":            {flags{"--live-check", ":${PORT}", "--ready-check", "file:/never"}, "/startup"},
		"a heartbeat that follows": {flags{"--heartbeat", "/never", "--ready-check", ":${PORT}"}, "/startup"},
	} {
		parallel(t, name, func(t *testing.T) {
			args := slices.Concat(c.flags, flags{"-q", "--stop-if-unhealthy", "--check-interval", "20ms"})
			r := obeying(t, rig.Spec{Env: flags{"PORT=" + rig.Port()}, Args: args})
			e := r.Event("waiting_for")
			rig.Equal(t, "severity", e.Severity, "WARNING")
			rig.InOrder(t, e.Message, "not ready after", "check ready-1", "check live-1 cannot fail")
			rig.InOrder(t, e.Hint, c.hint)
		})
	}
}

// Its live checks count already, so nothing waits for the port.
func TestWorkerThatInheritsAPortIsNotWarnedOf(t *testing.T) {
	t.Parallel()
	for _, check := range []string{"--live-check file:/", "--heartbeat /never --heartbeat-age 1h"} {
		parallel(t, check, func(t *testing.T) {
			args := append(strings.Fields(check), "--stop-if-unhealthy", "--check-interval", "20ms", "--check-timeout", "1m")
			r := obeying(t, rig.Spec{Env: flags{"PORT=" + rig.Port()}, Args: args})
			// The first report may come before the live check has run.
			rig.Eventually(t, "a second report", func() bool { return len(r.Events("waiting_for")) > 1 })
			rig.Equal(t, "severity", r.Events("waiting_for")[1].Severity, "INFO")
		})
	}
}
