//go:build real

package real

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/drainit/drainit/test/rig"
)

// The settings that work without systemd and on hybrid cgroups. Engines that start
// together would race to create the default lock, which they share.
const containersConf = `[containers]
default_ulimits = ["nofile=1024:4096", "nproc=4096:4096"]
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "file"
lock_type = "file"
`

var (
	gVisor     = words{"--runtime", "/usr/bin/runsc", "--runtime-flag", "ignore-cgroups", "--runtime-flag", "network=none"}
	lockedDown = words{"--read-only", "--read-only-tmpfs=false", "--cap-drop", "all", "--security-opt", "no-new-privileges"}
)

// podman is an engine with a store of its own.
type podman struct {
	t       *testing.T
	dir     string
	command words
}

func newPodman(t *testing.T, flags ...string) podman {
	t.Helper()
	rig.NeedRoot(t)
	rig.Need(t, "runc")
	dir := rig.Dir(t)
	p := podman{t, dir, append(words{
		"env", "CONTAINERS_CONF=" + rig.WriteFile(t, dir, "containers.conf", containersConf, 0o644), rig.Need(t, "podman"),
		"--root", dir + "/root", "--runroot", dir + "/run", "--tmpdir", dir + "/tmp", "--storage-driver", "vfs",
	}, flags...)}
	t.Cleanup(func() { p.run("rm", "--all", "--force", "--time", "0") })
	return p
}

func (p podman) run(args ...string) string {
	p.t.Helper()
	return run(p.t, "", slices.Concat(p.command, args)...)
}

// build makes the image "test" from a Dockerfile, beside drainit and the puppet.
func (p podman) build(dockerfile string) {
	p.t.Helper()
	p.run("build", "-q", "--format", "docker", "-t", "test", "-f", rig.WriteFile(p.t, p.dir, "Dockerfile", dockerfile, 0o644), rig.Bin)
}

// start runs the container "c" in the foreground. Podman's monitor leaves a file
// in its working directory after an out-of-memory kill.
func (p podman) start(args ...string) *rig.Run {
	p.t.Helper()
	cmd := slices.Concat(p.command, words{"run", "--name", "c"}, args)
	return rig.Start(p.t, rig.Spec{NotPID1: true, Dir: p.dir, Program: cmd[0], Args: cmd[1:]})
}

func (p podman) buildExample() {
	p.t.Helper()
	context := rig.Dir(p.t)
	run(p.t, rig.Source("."), "cp", "--parents", "Dockerfile.example", ".dockerignore", "examples/worker.sh", context)
	run(p.t, rig.Source("."), "make", "-s", "example", "BIN="+context+"/bin/drainit")
	p.run("build", "-q", "--format", "docker", "-t", "test", "-f", context+"/Dockerfile.example", context)
}

func TestExampleImageDrainsOnPodmanStop(t *testing.T) {
	for name, c := range map[string]struct{ engine, run words }{
		"runc":   {},
		"gVisor": {engine: gVisor},
		// As on Cloud Run's first generation: no subreaper, and another PID 1.
		"gVisor, not PID 1": {gVisor, words{"--init", "--init-path", "/usr/bin/catatonit"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			rig.Need(t, "runsc")
			rig.Need(t, "catatonit")
			p := newPodman(t, c.engine...)
			p.buildExample()
			rig.Equal(t, "user", p.run("inspect", "-f", "{{.Config.User}}", "test"), "65532:65532")
			r := p.start(slices.Concat(lockedDown, c.run, words{"--network", "none", "test"})...)
			r.Out.Await("job 2 started")
			p.run("stop", "--time", "30", "c")
			r.Exits(143)
			r.Out.Has("job 2 saved", "stopped cleanly")
			rig.Equal(t, "jobs saved", r.Out.Count("saved"), r.Out.Count("started"))
			r.Err.Has("shutdown_requested", "shutdown_complete")
		})
	}
}

// gVisor has its own /proc, sockets and credentials.
func TestFeaturesUnderGVisor(t *testing.T) {
	t.Parallel()
	rig.Need(t, "runsc")
	p := newPodman(t, gVisor...)
	p.build("FROM scratch\nCOPY drainit puppet /\nENV PATH=/\n")
	const stop = "kill $DRAINIT; "
	for name, c := range map[string]struct {
		flags  words
		script string
		says   words
	}{
		"holds": {words{"--holds"}, `drainit hold -- sh -c '` + stop + `sleep 1; drainit hold true; echo "refused $?"'; sleep 1000`, words{"refused 75"}},
		"sd_notify": {words{"--health-addr", "8081", "--ready-check", "notify"},
			`echo notify READY=1 | puppet obey; drainit probe --health-addr 8081 --check-timeout 20s && echo passed; ` + stop + "sleep 1000", words{"passed"}},
		"start-up": {words{"--pre-start", "sh -c 'echo A=exported >> $DRAINIT_EXPORT'", "--user", "1234"},
			`echo "$A $(id -u)" > /dev/stdout; ` + stop + "sleep 1000", words{"exported 1234"}},
		"a pipe": {nil, `puppet worker | (read ready; ` + stop + `exec cat)`, words{"worker done"}},
		"connections": {words{"--drain-connections", "8080", "-t", "1m", "--health-addr", "8081"},
			`mkfifo /dev/shm/f; (read serving; until drainit probe --health-addr 8081; do :; done; drainit probe --check-timeout 1m 'http://localhost:8080/?wait=2s' &
			read slow; ` + stop + `trap '' TERM; wait $! && echo passed) < /dev/shm/f & exec puppet serve :8080 > /dev/shm/f`, words{"passed"}},
	} {
		for _, init := range []words{nil, {"--init", "--init-path", rig.Need(t, "catatonit")}} {
			t.Run(name+strings.Join(init[:len(init)/2], ""), func(t *testing.T) {
				p.t = t
				r := p.start(slices.Concat(init, words{"--replace", "--read-only", "--network", "none", "-v", "/bin/busybox:/sh:ro", "test", "drainit"},
					c.flags, words{"sh", "-c", "export DRAINIT=$PPID; " + c.script})...)
				r.Exits(143)
				r.Out.Has(c.says...)
			})
		}
	}
}

func TestHealthcheckFollowsReadinessInScratch(t *testing.T) {
	t.Parallel()
	p := newPodman(t)
	p.build(`FROM scratch
COPY drainit puppet /
ENV PORT=8080 DRAINIT_HEALTH_ADDR=:8081 DRAINIT_CHECK_TIMEOUT=20s
HEALTHCHECK CMD ["/drainit", "probe"]
ENTRYPOINT ["/drainit", "--drain-delay", "1h", "--"]
CMD ["/puppet", "obey"]
`)
	healthy := func() bool {
		return exec.Command(p.command[0], append(p.command[1:], "healthcheck", "run", "c")...).Run() == nil
	}
	r := p.start(append(lockedDown, "-i", "--network", "none", "test")...)
	r.Out.Await("obeying")
	rig.Equal(t, "healthy before it listens", healthy(), false)
	r.Tell("listen tcp :8080")
	r.Event("readiness_changed")
	rig.Equal(t, "healthy once it listens", healthy(), true)
	p.run("kill", "--signal", "TERM", "c")
	r.Event("shutdown_requested")
	rig.Equal(t, "healthy while it drains", healthy(), false)
	rig.InOrder(t, p.run("inspect", "-f", "{{.State.Health.Log}}", "c"), "is not passing", "shutting down")
}

func TestOutOfMemoryKillIsNamed(t *testing.T) {
	t.Parallel()
	p := newPodman(t)
	p.buildExample()
	for script, oom := range map[string]bool{"exec tail /dev/zero": true, "tail /dev/zero; exit $?": true, "kill -KILL $$": false} {
		r := p.start("--replace", "--network", "none", "--memory", "48m", "test", "busybox", "sh", "-c", script)
		r.Exits(137)
		events := r.Events("oom_killed")
		if rig.Equal(t, script+" is named", len(events) == 1, oom); oom {
			rig.InOrder(t, events[0].Message, "OOM killer ended the service", "48 MiB")
			rig.Equal(t, "limit", events[0].MemoryLimit, 48<<20)
		}
	}
}

func TestDrillInsideAnImage(t *testing.T) {
	t.Parallel()
	p := newPodman(t)
	p.buildExample()
	r := p.start(append(lockedDown, "--network", "none", "--entrypoint", "drainit", "test",
		"drill", "--after-line", "started", "--expect", "saved", "--", "busybox", "sh", "/worker.sh")...)
	r.Exits(0)
	r.Out.Has("PASS")
}
