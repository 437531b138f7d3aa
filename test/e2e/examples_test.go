package e2e

import (
	"regexp"
	"strconv"
	"syscall"
	"testing"

	"github.com/drainit/drainit/test/rig"
)

// The rule is that of docs/health.md. The files use fixed ports, so they take turns.
func TestExampleDeploymentsAgreeWithThemselves(t *testing.T) {
	t.Parallel()
	for file, keys := range map[string]struct{ grace, period, failures string }{
		"kubernetes/deployment.yaml": {"terminationGracePeriodSeconds", "readinessProbe:.*?periodSeconds", "readinessProbe:.*?failureThreshold"},
		"compose/compose.yaml":       {"stop_grace_period", "interval", "retries"},
	} {
		text := rig.ReadFile(t, rig.Source("examples/"+file))
		number := func(key string) int {
			n, err := strconv.Atoi(regexp.MustCompile(`(?s)` + key + `\D+(\d+)`).FindStringSubmatch(text)[1])
			rig.Must(t, err)
			return n
		}
		delay, timeout := number("DRAINIT_DRAIN_DELAY"), number("DRAINIT_TIMEOUT")
		if number(keys.period)*number(keys.failures) >= delay || delay >= timeout*3/4 || timeout >= number(keys.grace) {
			t.Errorf("the numbers in %s break the rule", file)
		}

		spec := rig.Spec{Args: flags{"--expand", "puppet", "serve", ":$PORT"}}
		for _, match := range regexp.MustCompile(`([A-Z_]+)(?:, value)?: "(.*?)"`).FindAllStringSubmatch(text, -1) {
			spec.Env = append(spec.Env, match[1]+"="+match[2])
		}
		r := rig.Start(t, spec)
		rig.AwaitStatus(t, "8081", "/ready", 200)
		r.Signal(syscall.SIGTERM)
		rig.Equal(t, "timeout", r.Event("shutdown_requested").Timeout, timeout*1000)
		r.Signal(syscall.SIGINT)
		r.Exits(143)
		r.Err.Lacks("WARNING")
	}
}
