package supervisor

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/drainit/drainit/forward"
	"github.com/drainit/drainit/internal/procfs"
)

// isRoot reports whether p is a descendant whatever its parent is. Without a
// subreaper an orphan leaves the tree, and only its group or an earlier
// sighting tells that it is the service's.
func (s *supervisor) isRoot(p procfs.Process) bool {
	if p.Parent == s.pid {
		return !s.helpers[p.PID]
	}
	if s.reaper.Adopts() {
		return false
	}
	return s.seen[p.PID].ID == p.ID || s.group != 0 && p.Group == s.group
}

func (s *supervisor) isBlind() bool { return s.procFailed || procfs.Look() == procfs.Blind }

// snapshot returns the descendants, less drainit's own helpers.
func (s *supervisor) snapshot() (forward.Snapshot, error) {
	snapshot := forward.Snapshot{Service: s.service, Died: s.ended.Signal}
	if s.isBlind() {
		snapshot.Processes = s.guessProcesses()
		return snapshot, nil
	}
	processes, err := procfs.Descendants(s.isRoot, s.inputs)
	if err != nil {
		return snapshot, err
	}
	snapshot.Processes, snapshot.SeesHandlers = processes, procfs.Look() == procfs.Full
	for i := range processes {
		if s.order.Signal > 31 {
			processes[i].ReadAllMasks()
		}
	}
	if !s.reaper.Adopts() || s.log.Verbose() {
		s.seen = make(map[int]procfs.Process, len(processes))
		for _, p := range processes {
			s.seen[p.PID] = p
		}
	}
	return snapshot, nil
}

// guessProcesses stands in for /proc: the service, then its process group as if
// that were one adopted process, and last whatever has left the group.
func (s *supervisor) guessProcesses() []procfs.Process {
	p := procfs.Process{Top: true}
	switch {
	case len(s.service) > 0:
		p.PID, p.Group, p.Parent, p.Name = s.service[0], s.group, s.pid, s.name
	case s.group != 0 && !errors.Is(forward.Send(-s.group, 0), unix.ESRCH):
		p.PID, p.Group = -s.group, s.group
	case s.pid == 1 && len(s.helpers) == 0 && s.reaper.HasChildren():
		p.PID = forward.Everyone
	default:
		return nil
	}
	return []procfs.Process{p}
}
