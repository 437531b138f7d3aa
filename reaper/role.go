package reaper

import (
	"errors"
	"math/rand/v2"

	"golang.org/x/sys/unix"

	"github.com/drainit/drainit/internal/procfs"
)

// Role is what a process was started for. Its descendants have the same one.
type Role uint64

// The roles.
const (
	Service   Role = iota
	StartHook      // it stands in for the service while it runs
	StopHook
	Check
	roles
)

// IsHelper reports whether the role runs beside the service, and is no part of it.
func (r Role) IsHelper() bool { return r == StopHook || r == Check }

// An orphan has lost its parent, and may have left its group and session. So a
// role other than Service is written in the soft limit on file locks, which fork
// and exec hand on and which Linux has not enforced since 2.4. The number is
// random, so that a drainit below another does not take its mark for its own.
var firstMark = 1<<30 + rand.Uint64N(1<<28)

func (r Role) mark() (limit unix.Rlimit) {
	if _ = unix.Getrlimit(unix.RLIMIT_LOCKS, &limit); r != Service {
		limit.Cur = firstMark + uint64(r)
	}
	return limit
}

// RoleOf returns the role of a descendant, which may be a zombie.
func (r *Reaper) RoleOf(pid int) Role {
	if child := r.started[pid]; child != nil {
		return child.command.Role
	}
	var limit unix.Rlimit
	if errors.Is(unix.Prlimit(pid, unix.RLIMIT_LOCKS, nil, &limit), unix.EPERM) { // it is another user's
		limit.Cur = procfs.LockLimit(pid)
	}
	if role := Role(limit.Cur - firstMark); role < roles {
		return role
	}
	return Service
}

// Started reports whether pid is a child that drainit forked, and not one that it adopted.
func (r *Reaper) Started(pid int) bool { return r.started[pid] != nil }

// HasHelpers reports whether a check or a stop hook is running.
func (r *Reaper) HasHelpers() bool {
	for _, child := range r.started {
		if child.command.Role.IsHelper() {
			return true
		}
	}
	return false
}
