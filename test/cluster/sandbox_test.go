//go:build cluster

package cluster

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/drainit/drainit/test/rig"
)

// kubeletSysctls belong to the whole machine, and the kubelet sets them unless
// they have these values. It is shown files that do.
var kubeletSysctls = map[string]string{
	"vm/overcommit_memory": "1", "vm/panic_on_oom": "0", "kernel/panic": "10", "kernel/panic_on_oops": "1",
	"kernel/keys/root_maxkeys": "1000000", "kernel/keys/root_maxbytes": "25000000",
}

// sandbox keeps what the daemons write away from the machine.
var sandbox = fixture{name: "the sandbox", setUp: func(t *testing.T) {
	if scratch == "" {
		rig.Skip(t, lacking())
	}
	mount := func(source, target, kind string, flags uintptr, options string) {
		t.Helper()
		if err := unix.Mount(source, target, kind, flags, options); err != nil {
			t.Fatalf("mounting %s: %v", target, err)
		}
	}
	rig.Must(t, unix.Sethostname([]byte(nodeName)))

	mount("sysfs", "/sys", "sysfs", unix.MS_RDONLY, "")
	mount("tmpfs", "/sys/fs/cgroup", "tmpfs", 0, "")
	all, err := hierarchies()
	rig.Must(t, err)
	for _, h := range all {
		rig.Must(t, os.Mkdir(h.mountPoint(), 0o755))
		switch {
		case h.controllers == "":
			mount("cgroup", h.mountPoint(), "cgroup2", 0, "")
		case strings.HasPrefix(h.controllers, "name="):
			mount("cgroup", h.mountPoint(), "cgroup", 0, "none,"+h.controllers)
		default:
			mount("cgroup", h.mountPoint(), "cgroup", 0, h.controllers)
		}
	}

	mount("/proc/sys", "/proc/sys", "", unix.MS_BIND, "")
	mount("/proc/sys/net", "/proc/sys/net", "", unix.MS_BIND, "") // this namespace's own, and left writable
	mount("", "/proc/sys", "", unix.MS_BIND|unix.MS_REMOUNT|unix.MS_RDONLY, "")
	for name, value := range kubeletSysctls {
		mount(rig.WriteFile(t, scratch, "sysctl/"+name, value+"\n", 0o644), "/proc/sys/"+name, "", unix.MS_BIND, "")
	}
	mount("/dev/null", "/dev/kmsg", "", unix.MS_BIND, "")

	mount("tmpfs", "/run", "tmpfs", 0, "")
	for _, dir := range (words{"/etc", "/opt", "/usr/libexec", "/var"}) {
		layer := filepath.Join(scratch, "layers", dir)
		rig.Must(t, os.MkdirAll(layer+"/changes", 0o755))
		rig.Must(t, os.MkdirAll(layer+"/work", 0o755))
		mount("overlay", dir, "overlay", 0, "lowerdir="+dir+",upperdir="+layer+"/changes,workdir="+layer+"/work")
	}
	rig.Must(t, os.RemoveAll("/etc/resolv.conf")) // it may link into /run
	rig.WriteFile(t, "/etc", "resolv.conf", "nameserver 127.0.0.1\n", 0o644)
	rig.WriteFile(t, "/etc", "hosts", "127.0.0.1 localhost\n"+nodeIP+" "+nodeName+"\n", 0o644)
	rig.WriteFile(t, "/etc", "docker/daemon.json", "{}", 0o644)
	mount("", "/", "", unix.MS_REC|unix.MS_SHARED, "") // with the containers; rig has cut the ties to the machine

	// No proxy, kubeconfig or Docker context of the developer's may apply.
	path, ci := tools+":/usr/sbin:/usr/bin:/sbin:/bin:"+os.Getenv("PATH"), os.Getenv("CI")
	os.Clearenv()
	for name, value := range map[string]string{"PATH": path, "CI": ci, "HOME": scratch, "TMPDIR": scratch} {
		rig.Must(t, os.Setenv(name, value))
	}
}}

// daemon starts a program that runs until the namespaces end.
func daemon(t *testing.T, program string, args ...string) {
	t.Helper()
	log, err := os.Create(filepath.Join(scratch, program+".log"))
	rig.Must(t, err)
	defer log.Close()
	cmd := exec.Command(rig.Need(t, program), args...)
	cmd.Stdout, cmd.Stderr, cmd.Dir = log, log, scratch
	rig.Must(t, cmd.Start())
}

// patience bounds a wait for the cluster, which does much on few cores.
const patience = 4 * rig.Patience

// await repeats a command until it succeeds. If it never does, the failure shows
// the end of the log of the daemon that it waited for.
func await(t *testing.T, program string, args ...string) {
	t.Helper()
	for limit := time.Now().Add(patience); ; time.Sleep(250 * time.Millisecond) {
		_, err := try("", args...)
		if err == nil {
			return
		}
		if time.Now().After(limit) {
			log := rig.ReadFile(t, filepath.Join(scratch, program+".log"))
			t.Fatalf("gave up on %v\n--- %s\n%s", err, program, log[max(len(log)-4000, 0):])
		}
	}
}

func TestSandboxHasNoRouteOut(t *testing.T) {
	kubernetes.need(t)
	for route := range strings.Lines(run(t, "ip", "-4", "route") + "\n" + run(t, "ip", "-6", "route")) {
		if strings.Contains(route, "default") || strings.Contains(route, " via ") {
			t.Errorf("a route leads out: %s", route)
		}
	}
	rig.Equal(t, "the machine's sysctls are writable", unix.Access("/proc/sys/vm/swappiness", unix.W_OK) == nil, false)
}
