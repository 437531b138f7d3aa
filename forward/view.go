package forward

import (
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/drainit/drainit/forward/plan"
	"github.com/drainit/drainit/internal/process"
	"github.com/drainit/drainit/internal/procfs"
	"github.com/drainit/drainit/reaper"
)

// View is the one answer to which processes are the service's. It uses /proc,
// with or without signal masks, or else the service's process group. drainit's
// own children are in it whatever /proc shows.
type View struct {
	children *reaper.Reaper
	own      procfs.Children
	starved  bool // of descriptors, so /proc cannot be read

	// A PID leaves service when it is reaped, so none can be stale.
	service []int // the service, what a daemon left, or the running start-up hook
	group   int   // the service's process group, while it has members
	name    string
	died    syscall.Signal
	inputs  []string                // pipes that the service was given as stdin
	seen    map[int]process.Process // at the last look
}

// NewView returns a view of the reaper's descendants.
func NewView(children *reaper.Reaper) *View {
	v := &View{children: children}
	v.NoteInput(unix.Stdin)
	return v
}

// NoteInput records that a descriptor is the service's stdin.
func (v *View) NoteInput(fd int) { v.inputs = append(v.inputs, procfs.PipeName(procfs.Self, fd)) }

// Lead makes a child that has just been forked the service.
func (v *View) Lead(pid int, name string) {
	v.service, v.group, v.name, v.died = []int{pid}, pid, name, 0
}

// Service returns the PID of the service, or zero.
func (v *View) Service() int { return append(v.service, 0)[0] }

// forget takes note of an exit, and reports whether it was the service's.
func (v *View) forget(e reaper.Exit) bool {
	was := slices.Contains(v.service, e.PID)
	if was {
		v.service, v.died = nil, e.Signal
	}
	return was
}

// dropEmptyGroup forgets the number of a group with no members, which is free for reuse.
func (v *View) dropEmptyGroup() {
	if v.group != 0 && !slices.Contains(v.service, v.group) && !exists(-v.group) {
		v.group = 0
	}
}

func (v *View) blind() bool { return v.starved || !procfs.Usable() }

// isRoot reports whether p is a descendant whatever its parent is. Without a
// subreaper an orphan leaves the tree, and only its group or an earlier
// sighting tells that it is the service's.
func (v *View) isRoot(p process.Process) bool {
	if p.Parent == self {
		return !v.children.Started(p.PID) || !v.children.RoleOf(p.PID).IsHelper()
	}
	return !v.children.Adopts() && (v.seen[p.PID].ID == p.ID || v.group != 0 && p.Group == v.group)
}

// Look returns the descendants, less the checks and stop hooks that are running.
func (v *View) Look() (plan.Snapshot, error) {
	snapshot := plan.Snapshot{Service: v.service, Died: v.died}
	var err error
	if !v.blind() {
		snapshot.Processes, err = procfs.Descendants(v.isRoot, v.inputs, v.ownChildren())
		v.starved = err != nil && v.seen == nil
	}
	if v.blind() {
		snapshot.Processes = v.guess()
		return snapshot, nil
	}
	if err == nil {
		v.seen = make(map[int]process.Process, len(snapshot.Processes))
	}
	for _, p := range snapshot.Processes {
		v.seen[p.PID], snapshot.SeesHandlers = p, snapshot.SeesHandlers || p.Masks
	}
	return snapshot, err
}

// ownChildren returns what is known of drainit's children without /proc's help.
func (v *View) ownChildren() (children []process.Process) {
	for _, pid := range v.service {
		children = append(children, process.Process{ID: process.ID{PID: pid}, Image: process.Image{Name: v.name}, Parent: self, Group: v.group, Top: true})
	}
	if v.blind() {
		return children
	}
	for pid := range v.own.All() {
		if !slices.Contains(v.service, pid) {
			children = append(children, process.Process{ID: process.ID{PID: pid}, Parent: self})
		}
	}
	return children
}

// guess stands in for /proc: the service, then its process group as if that
// were one adopted process, and last whatever has left the group.
func (v *View) guess() []process.Process {
	switch {
	case len(v.service) > 0:
		return v.ownChildren()
	case v.group != 0 && exists(-v.group):
		return []process.Process{{ID: process.ID{PID: -v.group}, Group: v.group, Top: true}}
	case self == 1 && !v.children.HasHelpers() && v.children.HasChildren():
		return []process.Process{{ID: process.ID{PID: Everyone}, Top: true}}
	}
	return nil
}

// Empty reports whether no descendant is left.
func (v *View) Empty() bool {
	if v.children.HasChildren() || v.children.Adopts() {
		return !v.children.HasChildren()
	}
	snapshot, err := v.Look()
	return err == nil && len(snapshot.Processes) == 0
}
