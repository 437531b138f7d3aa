// Package memory reads the container's memory cgroup, v1 or v2, and watches
// its working set.
package memory

import (
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/drainit/drainit/internal/procfs"
)

// layout is what a version of cgroups calls its files.
type layout struct {
	mount                string
	usage, limit, events string
	// The lines of memory.stat for file pages, which count the groups below too.
	inactive, active, mapped string
}

var (
	v1 = layout{
		mount: "/sys/fs/cgroup/memory", usage: "/memory.usage_in_bytes", limit: "/memory.limit_in_bytes", events: "/memory.oom_control",
		inactive: "total_inactive_file ", active: "total_active_file ", mapped: "total_mapped_file ",
	}
	v2 = layout{
		mount: "/sys/fs/cgroup", usage: "/memory.current", limit: "/memory.max", events: "/memory.events",
		inactive: "inactive_file ", active: "active_file ", mapped: "file_mapped ",
	}
)

// Group is this process's memory cgroup. The zero value is one that cannot be seen.
type Group struct {
	layout
	dir         string
	killsBefore int
}

// Find looks for the group in the file system at root, and notes the kills so far.
func Find(root string) Group {
	var buf [4096]byte
	groups, _ := procfs.ReadFile(root+"/proc/self/cgroup", buf[:])
	g, name := Group{layout: v2}, procfs.Field(groups, "0::")
	for line := range strings.Lines(string(groups)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) == 3 && slices.Contains(strings.Split(fields[1], ","), "memory") {
			g.layout, name = v1, fields[2]
			break
		}
	}
	g.mount = root + g.mount
	// Without a cgroup namespace the name is the host's, while the container
	// has only its own group mounted.
	for _, g.dir = range []string{path.Join(g.mount, path.Clean("/"+name)), g.mount} {
		if unix.Access(g.dir+g.usage, unix.F_OK) == nil {
			g.killsBefore = g.Kills()
			return g
		}
	}
	return Group{}
}

// Found reports whether the group can be seen.
func (g Group) Found() bool { return g.dir != "" }

// Kills returns how many processes the OOM killer has ended since Find.
func (g Group) Kills() int {
	if !g.Found() {
		return 0
	}
	var buf [512]byte
	events, _ := procfs.ReadFile(g.dir+g.events, buf[:])
	kills, _ := strconv.Atoi(procfs.Field(events, "oom_kill "))
	return max(kills-g.killsBefore, 0)
}

// Limit returns the Limit of a single reading.
func (g Group) Limit() int64 {
	meter, err := g.Open()
	if err != nil {
		return 0
	}
	defer meter.Close()
	return meter.Read().Limit
}
