// Package platform recognises what runs the container, and what it promises.
package platform

import (
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/drainit/drainit/internal/environ"
	"github.com/drainit/drainit/internal/logging"
	"github.com/drainit/drainit/internal/poll"
)

const (
	// CloudRunWindow is the fixed time from SIGTERM to SIGKILL on Cloud Run.
	CloudRunWindow = 10 * time.Second
	// cloudRunTimeout leaves time to log who was killed.
	cloudRunTimeout = 9500 * time.Millisecond
	// DefaultTimeout applies where nothing else will send SIGKILL.
	DefaultTimeout = 10 * time.Second
)

// Platform is where drainit runs.
type Platform struct {
	CloudRun bool
	// Kills is whether the platform sends its own SIGKILL after a stop request.
	Kills  bool
	Labels []logging.Label
}

// Detect reads the platform from its variables and marker files.
func Detect(env environ.Env, pid int) Platform {
	set := func(name string) bool { return env.Get(name) != "" }
	labels := func(pairs ...string) (labels []logging.Label) {
		for i := 0; i < len(pairs); i += 2 {
			if set(pairs[i+1]) {
				labels = append(labels, logging.Label{Name: pairs[i], Value: env.Get(pairs[i+1])})
			}
		}
		return labels
	}
	switch {
	case set("KUBERNETES_SERVICE_HOST"): // before K_SERVICE, which Knative sets too
		return Platform{Kills: true}
	case set("CLOUD_RUN_JOB"):
		return Platform{true, true, labels("execution", "CLOUD_RUN_EXECUTION",
			"task_index", "CLOUD_RUN_TASK_INDEX", "task_attempt", "CLOUD_RUN_TASK_ATTEMPT")}
	case set("CLOUD_RUN_WORKER_POOL"):
		return Platform{true, true, labels("revision", "CLOUD_RUN_REVISION")}
	case set("K_SERVICE"):
		return Platform{true, true, labels("revision", "K_REVISION")}
	}
	return Platform{Kills: pid == 1 || set("FLY_APP_NAME") || set("NOMAD_ALLOC_ID") || set("DYNO") ||
		strings.HasPrefix(env.Get("AWS_EXECUTION_ENV"), "AWS_ECS") ||
		unix.Access("/.dockerenv", unix.F_OK) == nil || unix.Access("/run/.containerenv", unix.F_OK) == nil}
}

// Timeout returns the automatic timeout of a requested stop. A container cannot
// see its grace period, so any guess could only shorten it.
func (p Platform) Timeout() time.Duration {
	switch {
	case p.CloudRun:
		return cloudRunTimeout
	case p.Kills:
		return poll.Never
	}
	return DefaultTimeout
}
