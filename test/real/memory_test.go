//go:build real

package real

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/drainit/drainit/test/rig"
)

// diskDir is a directory whose files are page cache. /tmp may be in memory.
func diskDir(t *testing.T) string {
	t.Helper()
	dir, err := os.MkdirTemp("/var/tmp", "drainit-")
	rig.Must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func TestLeakingWorkerFinishesItsJob(t *testing.T) {
	t.Parallel()
	p := newPodman(t)
	p.build("FROM scratch\nCOPY drainit /usr/local/bin/\nENTRYPOINT [\"drainit\"]\n")
	// start runs the example worker, which keeps 6 MiB from the middle of each job.
	start := func(flags ...string) (*rig.Run, string) {
		port := rig.Port()
		startRedis(t, port)
		redis(t, port, "-r", "200", "XADD", "jobs", "*", "n", "1")
		spec := worker(t, port, "  await sleep(workMs);\n", "  (globalThis.leak ??= []).push(Buffer.alloc(6 << 20, 1));\n  await sleep(workMs);\n")
		args := words{"--replace", "--network", "host", "--memory", "256m", "--memory-swap", "256m",
			"-e", "REDIS_URL=redis://127.0.0.1:" + port, "-e", "WORK_MS=200", "-v", spec.Dir + ":/app:ro", "-v", rig.Need(t, "node") + ":/node:ro"}
		for _, libraries := range (words{"/lib", "/lib64", "/usr/lib", "/usr/share"}) {
			if _, err := os.Stat(libraries); err == nil {
				args = append(args, "-v", libraries+":"+libraries+":ro")
			}
		}
		return p.start(slices.Concat(args, words{"test"}, flags, words{"--", "/node", "/app/worker.js"})...), port
	}
	unacknowledged := func(port string) string { return strings.Fields(redis(t, port, "XPENDING", "jobs", "workers"))[0] }

	control, port := start()
	control.Exits(137)
	rig.Equal(t, "jobs that the control left unfinished", unacknowledged(port), "1")

	r, port := start("--stop-at-memory", "80%")
	r.Exits(1)
	rig.Equal(t, "jobs left unfinished", unacknowledged(port), "0")
	rig.Equal(t, "jobs acknowledged", r.Out.Count("acked"), r.Out.Count("claimed"))
	r.Out.Has("acked", "stopped")
	r.Err.Lacks("oom_killed")
	e := r.Event("memory_high")
	if e.MemoryLimit != 256<<20 || e.WorkingSet < e.MemoryLimit*8/10 {
		t.Errorf("stopped with %d bytes of %d", e.WorkingSet, e.MemoryLimit)
	}
	t.Logf("the control was killed in job %d; the other stopped after job %d: %s", control.Out.Count("claimed"), r.Out.Count("acked"), e.Message)
}

// fillCache writes twice a limit of 64 MiB and reads it back, which makes the pages
// active, and rests with the cache full. $USAGE names the file that shows it.
const fillCache = `set -e
for n in 1 2 3 4 5 6 7 8; do busybox dd if=/dev/zero of=/data/$n bs=1M count=16 conv=fsync status=none; echo "file $n"; done
busybox cat /data/? /data/[678] /data/[678] > /dev/null
busybox sleep 1
read used < $USAGE
[ $used -gt $((56 << 20)) ] && echo "the cache is full"`

// fillKernelCache looks up files that do not exist, until the kernel's record of
// those names takes 24 MiB. Long names fill it sooner. It prints as it goes, because
// a virtual machine that stays silent is taken to hang.
const fillKernelCache = `name=/data/$(printf %0240d 0) n=0 used=0
while [ $used -lt $((24 << 20)) ] && [ $n -lt 500000 ]; do
	[ -e $name$((n += 1)) ]
	[ $((n % 1000)) = 0 ] && read used < $USAGE && echo "$used bytes"
done
busybox sleep 1
[ $n -lt 500000 ] && echo "the cache is full"`

func TestFullCacheIsLeftAlone(t *testing.T) {
	t.Parallel()
	p := newPodman(t)
	p.build("FROM scratch\nCOPY drainit /\nENV PATH=/\n")
	usage := "/sys/fs/cgroup/memory/memory.usage_in_bytes"
	if _, err := os.Stat(usage); err != nil {
		usage = "/sys/fs/cgroup/memory.current"
	}
	for mark, script := range map[string]string{"75%": fillCache, "25%": fillKernelCache} {
		r := p.start("--replace", "--network", "none", "--memory", "64m", "-v", diskDir(t)+":/data", "-v", "/bin/busybox:/busybox:ro", "-e", "USAGE="+usage,
			"test", "drainit", "--stop-at-memory", mark, "--", "busybox", "sh", "-c", script)
		r.Exits(0)
		r.Out.Has("the cache is full")
		r.Err.Lacks("memory_high")
	}
}

// memorySteps runs each case as PID 1 of a namespace, in a group set up as the
// kubelet does it, where running out of memory kills every process.
const memorySteps = `export USAGE=/sys/fs/cgroup/case/memory.current
mkdir /data /leak
until mount -t ext4 /dev/nvme0n1 /data 2> /dev/null; do sleep 0.1; done
cd /sys/fs/cgroup
echo +memory > cgroup.subtree_control
try() {
	mkdir case; echo $1 > case/memory.max; echo 1 > case/memory.oom.group; shift
	sh -c 'echo $$ > case/cgroup.procs; exec unshare -pfm --mount-proc drainit --log-format json "$@"' sh "$@"
	code=$?
	rm -f /leak/*
	until rmdir case 2> /dev/null; do sleep 0.1; done
	return $code
}
step control try 64M --repeat -- sh /leaking-job
step leak try 64M --stop-at-memory 75% --repeat -- sh /leaking-job
step cache try 64M --stop-at-memory 75% -- sh /fill-cache
step names try 64M --stop-at-memory 25% -- sh /fill-kernel-cache
step unlimited try max --stop-at-memory 75% -- echo started`

// The initial file system is in memory, and cannot be reclaimed.
const leakingJob = `echo begin; dd if=/dev/zero of=/leak/$$ bs=1M count=4 status=none; sleep 0.2; echo end`

func TestMemoryOnCgroupV2(t *testing.T) {
	t.Parallel()
	m, disk := newVirtualMachine(t), diskDir(t)+"/disk"
	m.write("leaking-job", leakingJob)
	m.write("fill-cache", fillCache)
	m.write("fill-kernel-cache", fillKernelCache)
	run(t, "", "mkfs.ext4", "-q", disk, "256M")
	m.boot(memorySteps, "-drive", "file="+disk+",format=raw,if=none,id=disk,cache=unsafe", "-device", "nvme,drive=disk,serial=1")
	cut := func(text string) int { return strings.Count(text, "begin\n") - strings.Count(text, "end\n") }

	control := m.result("control")
	rig.InOrder(t, control, "exit 137.")
	rig.Equal(t, "jobs cut in the control", cut(control), 1)

	leak := m.result("leak")
	rig.InOrder(t, leak, "end\n", "memory_high", `"memory_limit_bytes":67108864`, "shutdown_complete", "exit 1.")
	rig.Equal(t, "jobs cut", cut(leak), 0)

	rig.InOrder(t, m.result("cache"), "the cache is full", "exit 0.")
	rig.InOrder(t, m.result("names"), "the cache is full", "exit 0.")
	rig.InOrder(t, m.result("unlimited"), "no memory limit", "exit 125.")
}
