//go:build real

package real

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/drainit/drainit/test/oracle"
	"github.com/drainit/drainit/test/rig"
)

// virtualMachine runs Debian 12's kernel, Linux 6.1, under qemu. Its files are in
// memory, and begin with BusyBox, drainit and the puppet, all on the PATH. Every
// instruction is emulated, so it is about ten times slower than the host.
type virtualMachine struct {
	t      *testing.T
	kernel string
	root   string // becomes its root directory
	qemu   *rig.Run
}

// vmInit goes before a machine's script. "step NAME COMMAND..." runs a command for result to read.
const vmInit = `#!/bin/busybox sh
/bin/busybox --install /bin
export PATH=/usr/local/bin:/usr/bin:/usr/sbin:/bin
mount -t devtmpfs dev /dev; mount -t proc proc /proc; mount -t sysfs sys /sys; mount -t cgroup2 cgroup /sys/fs/cgroup
mkdir /dev/pts /dev/shm; mount -t devpts devpts /dev/pts; ln -s /proc/self/fd /dev/fd; chmod 1777 /tmp
ip link set lo up
step() {
	echo "<$1>"
	(shift; "$@")
	echo "exit $?."
	echo "</$1>"
}
`

func newVirtualMachine(t *testing.T) *virtualMachine {
	t.Helper()
	m := &virtualMachine{t: t, kernel: cmp.Or(os.Getenv("DRAINIT_TOOLS"), "/opt/drainit-tools") + "/kernel/vmlinuz", root: rig.Dir(t)}
	if _, err := os.Stat(m.kernel); err != nil {
		rig.Skip(t, "the kernel that .ci/install/kernel.sh unpacks")
	}
	run(t, m.root, "mkdir", "-p", "bin", "dev", "proc", "sys", "tmp", "usr/local/bin")
	run(t, m.root, "cp", "/bin/busybox", "bin")
	run(t, m.root, "cp", rig.Drainit(), rig.Puppet(), "usr/local/bin")
	return m
}

// write adds an executable file.
func (m *virtualMachine) write(path, text string) {
	m.t.Helper()
	rig.WriteFile(m.t, m.root, path, text, 0o755)
}

// install copies programs of the host to /usr/bin, with the shared libraries that they load.
func (m *virtualMachine) install(programs ...string) {
	m.t.Helper()
	run(m.t, m.root, "mkdir", "-p", "usr/bin")
	for _, program := range programs {
		path := rig.Need(m.t, program)
		run(m.t, m.root, "cp", path, "usr/bin")
		for _, word := range strings.Fields(run(m.t, "", "ldd", path)) {
			if filepath.IsAbs(word) {
				run(m.t, m.root, "install", "-D", word, "."+word)
			}
		}
	}
}

// boot starts the machine, which runs a BusyBox script and then powers off.
func (m *virtualMachine) boot(script string, qemuFlags ...string) {
	m.t.Helper()
	dir := rig.Dir(m.t)
	m.write("init", vmInit+script+"\npoweroff -f\n")
	run(m.t, m.root, "sh", "-c", `find . | busybox cpio -o -H newc > "$0"`, dir+"/initrd")
	m.qemu = rig.Start(m.t, rig.Spec{Program: rig.Need(m.t, "qemu-system-x86_64"), Dir: dir, Args: slices.Concat(words{
		"-accel", "tcg", "-m", "768", "-nodefaults", "-nic", "none", "-display", "none", "-serial", "stdio", "-no-reboot",
		"-kernel", m.kernel, "-initrd", "initrd", "-append", "console=ttyS0 loglevel=1 panic=-1",
	}, qemuFlags)})
}

// result waits for a step of the script, and returns its output. The last line is "exit CODE.".
func (m *virtualMachine) result(step string) string {
	m.t.Helper()
	begin, end := "<"+step+">", "</"+step+">"
	// Only a machine that has gone silent is given up on.
	for seen := m.qemu.Out.String(); !strings.Contains(seen, end+"\r\n"); seen = m.qemu.Out.String() {
		m.qemu.Out.AwaitCount("\n", strings.Count(seen, "\n")+1)
	}
	_, text, _ := strings.Cut(m.qemu.Out.String(), begin)
	text, _, _ = strings.Cut(text, end)
	return strings.ReplaceAll(text, "\r", "")
}

// passes boots the machine, and runs there the tests of test/e2e that each pattern
// names, as go test -run reads it. Each pattern is a subtest here.
func (m *virtualMachine) passes(patterns ...string) {
	m.t.Helper()
	run(m.t, rig.Source("."), "env", "CGO_ENABLED=0", "go", "test", "-c", "-ldflags", "-s -w", "-o", m.root+"/e2e.test", "./test/e2e")
	// The machine is isolation enough, so rig.Isolate is told that its work is done.
	script := "export CI=true RIG_STAGE=body RIG_BIN=/usr/local/bin RIG_REAL_ROOT=true " + oracle.EmulatedVariable + "=true\n"
	for _, pattern := range patterns {
		script += "step '" + pattern + "' /e2e.test -test.v -test.parallel 2 -test.run '" + pattern + "' < /dev/null\n"
	}
	m.boot(script)
	for _, pattern := range patterns {
		output := m.result(pattern)
		m.t.Run(pattern, func(t *testing.T) {
			if strings.Contains(output, "no tests to run") || !strings.HasSuffix(output, "\nPASS\nexit 0.\n") {
				t.Fatal(output)
			}
		})
	}
}
