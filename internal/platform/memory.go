package platform

import (
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/drainit/drainit/internal/procfs"
)

// Memory watches the memory cgroup for kills by the kernel's OOM killer.
type Memory struct {
	mount, dir    string
	events, limit string // file names, which differ between cgroup v1 and v2
	before        int
}

// WatchMemory finds this process's memory cgroup, in the file system at root,
// and notes the kills so far.
func WatchMemory(root string) Memory {
	var buf [4096]byte
	groups, _ := procfs.ReadFile(root+"/proc/self/cgroup", buf[:])
	m := Memory{mount: root + "/sys/fs/cgroup", events: "/memory.events", limit: "/memory.max"}
	group := procfs.Field(groups, "0::")
	for line := range strings.Lines(string(groups)) {
		if fields := strings.SplitN(strings.TrimSpace(line), ":", 3); len(fields) == 3 && slices.Contains(strings.Split(fields[1], ","), "memory") {
			m = Memory{mount: m.mount + "/memory", events: "/memory.oom_control", limit: "/memory.limit_in_bytes"}
			group = fields[2]
			break
		}
	}
	// Without a cgroup namespace the path is the host's, while the container
	// has only its own group mounted.
	for _, m.dir = range []string{path.Join(m.mount, path.Clean("/"+group)), m.mount} {
		if kills, found := m.count(); found {
			m.before = kills
			return m
		}
	}
	return Memory{}
}

func (m Memory) count() (int, bool) {
	var buf [512]byte
	events, _ := procfs.ReadFile(m.dir+m.events, buf[:])
	kills, err := strconv.Atoi(procfs.Field(events, "oom_kill "))
	return kills, err == nil
}

// Kills returns how many processes the OOM killer has ended since WatchMemory.
func (m Memory) Kills() int {
	if m.dir == "" {
		return 0
	}
	kills, _ := m.count()
	return max(kills-m.before, 0)
}

// Limit returns the lowest limit in bytes of the group and those above it, or zero.
func (m Memory) Limit() int64 {
	const unlimited = 1 << 62 // cgroup v1 writes a huge number for "max"
	lowest := int64(unlimited)
	for dir := m.dir; m.dir != "" && len(dir) >= len(m.mount); dir = path.Dir(dir) {
		var buf [32]byte
		text, _ := procfs.ReadFile(dir+m.limit, buf[:])
		if limit, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64); err == nil {
			lowest = min(lowest, limit)
		}
	}
	return lowest % unlimited
}
