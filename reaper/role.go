package reaper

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

// RoleOf returns the role of a descendant, which may be a zombie.
func (r *Reaper) RoleOf(pid int) Role { return r.MarkOf(pid).Role() }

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
