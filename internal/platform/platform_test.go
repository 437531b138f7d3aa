package platform

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/drainit/drainit/internal/poll"
)

func TestDetect(t *testing.T) {
	for variables, want := range map[string]struct {
		timeout time.Duration
		labels  string
	}{
		"K_SERVICE=s K_REVISION=s-1":                     {cloudRunTimeout, "[{revision s-1}]"},
		"CLOUD_RUN_WORKER_POOL=p CLOUD_RUN_REVISION=p-1": {cloudRunTimeout, "[{revision p-1}]"},
		"CLOUD_RUN_JOB=j CLOUD_RUN_TASK_INDEX=0":         {cloudRunTimeout, "[{task_index 0}]"},
		"K_SERVICE=s KUBERNETES_SERVICE_HOST=h":          {poll.Never, "[]"},
		"FLY_APP_NAME=a":                                 {poll.Never, "[]"},
		"AWS_EXECUTION_ENV=AWS_ECS_FARGATE":              {poll.Never, "[]"},
	} {
		if p := Detect(strings.Fields(variables), 7); p.Timeout() != want.timeout || fmt.Sprint(p.Labels) != want.labels {
			t.Errorf("%s: %+v", variables, p)
		}
	}
	if Detect(nil, 1).Timeout() != poll.Never || (Platform{}).Timeout() != 10*time.Second {
		t.Error("wrong timeout for PID 1, or for no platform")
	}
}

func TestGraceAndKind(t *testing.T) {
	type facts struct {
		grace           time.Duration
		kubernetes, job bool
	}
	for variables, want := range map[string]facts{
		"":                          {grace: 10 * time.Second},
		"K_SERVICE=s":               {grace: 10 * time.Second},
		"CLOUD_RUN_WORKER_POOL=p":   {grace: 10 * time.Second},
		"CLOUD_RUN_JOB=j":           {grace: 10 * time.Second, job: true},
		"JOB_COMPLETION_INDEX=0":    {grace: 10 * time.Second},
		"KUBERNETES_SERVICE_HOST=h": {grace: 30 * time.Second, kubernetes: true},
		"KUBERNETES_SERVICE_HOST=h JOB_COMPLETION_INDEX=0": {grace: 30 * time.Second, kubernetes: true, job: true},
		"AWS_EXECUTION_ENV=AWS_ECS_EC2":                    {grace: 30 * time.Second},
		"AWS_EXECUTION_ENV=AWS_Lambda_go":                  {grace: 10 * time.Second},
		"DYNO=web.1":                                       {grace: 30 * time.Second},
		"FLY_APP_NAME=a":                                   {grace: 5 * time.Second},
		"NOMAD_ALLOC_ID=a":                                 {grace: 5 * time.Second},
	} {
		p := Detect(strings.Fields(variables), 1)
		if got := (facts{p.Grace, p.Kubernetes, p.Job}); got != want {
			t.Errorf("%s: got %+v, want %+v", variables, got, want)
		}
	}
}

func TestMemory(t *testing.T) {
	for name, c := range map[string]struct {
		groups, events, limitFile string
		more                      map[string]string
	}{
		"v2 in its own namespace": {"0::/\n", "memory.events", "memory.max", nil},
		"v2 limited from above":   {"0::/pod/app\n", "pod/app/memory.events", "pod/memory.max", map[string]string{"pod/app/memory.max": "max\n"}},
		"v1 with the host's path": {"0::/x\n4:cpu,memory:/docker/abc\n", "memory/memory.oom_control", "memory/memory.limit_in_bytes", nil},
		"v1 on a host": {"4:memory:/a\n", "memory/a/memory.oom_control", "memory/a/memory.limit_in_bytes",
			map[string]string{"memory/memory.limit_in_bytes": "9223372036854771712\n"}},
	} {
		root := t.TempDir()
		write := func(path, text string) {
			path = filepath.Join(root, "sys/fs/cgroup", path)
			if os.MkdirAll(filepath.Dir(path), 0o755) != nil || os.WriteFile(path, []byte(text), 0o644) != nil {
				t.Fatalf("cannot write %s", path)
			}
		}
		write("../../../proc/self/cgroup", c.groups)
		write(c.events, "oom_kill_disable 0\noom 9\noom_kill 2\n")
		write(c.limitFile, "67108864\n")
		for path, text := range c.more {
			write(path, text)
		}
		m := WatchMemory(root)
		before := m.Kills()
		write(c.events, "oom_kill_disable 0\noom 9\noom_kill 3\n")
		if before != 0 || m.Kills() != 1 || m.Limit() != 64<<20 {
			t.Errorf("%s: %d kills, then %d, with limit %d", name, before, m.Kills(), m.Limit())
		}
	}
	if m := WatchMemory(t.TempDir()); m.Kills() != 0 || m.Limit() != 0 {
		t.Error("found something with no cgroup")
	}
}
