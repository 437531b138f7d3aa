// Package platform recognises what runs the container, and what it promises.
package platform

import (
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/drainit/drainit/internal/clock"
	"github.com/drainit/drainit/internal/environ"
	"github.com/drainit/drainit/internal/logging"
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
	CloudRun, Kubernetes bool
	// Job is whether the platform takes exit code 0 to mean that a task is
	// complete, and retries any other: a Cloud Run job or a Kubernetes Indexed
	// Job. Nothing inside a container shows any other kind of Kubernetes Job.
	Job bool
	// Kills is whether the platform sends its own SIGKILL after a stop request.
	Kills bool
	// Grace is the time from the request to that SIGKILL, unless the user has changed it.
	Grace  time.Duration
	Labels []logging.Label
}

// Detect reads the platform from its variables and marker files.
func Detect(env environ.Env, pid int) Platform {
	set := func(name string) bool { return env.Get(name) != "" }
	// cloudRun takes pairs of a label and the variable that holds its value.
	cloudRun := func(pairs ...string) Platform {
		p := Platform{CloudRun: true, Job: set("CLOUD_RUN_JOB"), Kills: true, Grace: CloudRunWindow}
		for i := 0; i < len(pairs); i += 2 {
			if set(pairs[i+1]) {
				p.Labels = append(p.Labels, logging.Label{Name: pairs[i], Value: env.Get(pairs[i+1])})
			}
		}
		return p
	}
	switch {
	case set("KUBERNETES_SERVICE_HOST"): // before K_SERVICE, which Knative sets too
		return Platform{Kubernetes: true, Job: set("JOB_COMPLETION_INDEX"), Kills: true, Grace: 30 * time.Second}
	case set("CLOUD_RUN_JOB"):
		return cloudRun("execution", "CLOUD_RUN_EXECUTION", "task_index", "CLOUD_RUN_TASK_INDEX", "task_attempt", "CLOUD_RUN_TASK_ATTEMPT")
	case set("CLOUD_RUN_WORKER_POOL"):
		return cloudRun("revision", "CLOUD_RUN_REVISION")
	case set("K_SERVICE"):
		return cloudRun("revision", "K_REVISION")
	case strings.HasPrefix(env.Get("AWS_EXECUTION_ENV"), "AWS_ECS"), set("DYNO"):
		return Platform{Kills: true, Grace: 30 * time.Second}
	case set("FLY_APP_NAME"), set("NOMAD_ALLOC_ID"):
		return Platform{Kills: true, Grace: 5 * time.Second}
	}
	exists := func(path string) bool { return unix.Access(path, unix.F_OK) == nil }
	return Platform{Kills: pid == 1 || exists("/.dockerenv") || exists("/run/.containerenv"), Grace: DefaultTimeout}
}

// Timeout returns the automatic timeout of a requested stop. A container cannot
// see its grace period, so any guess could only shorten it.
func (p Platform) Timeout() time.Duration {
	switch {
	case p.CloudRun:
		return cloudRunTimeout
	case p.Kills:
		return clock.Never
	}
	return DefaultTimeout
}
