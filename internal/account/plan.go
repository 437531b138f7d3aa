package account

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/drainit/drainit/internal/hint"
)

// Process is who drainit is, and what it may change about that.
type Process struct {
	UID, GID int
	Groups   []int // the supplementary ones
	// Mixed is whether the real and effective IDs differ, as from a set-user-ID file.
	Mixed                 bool
	MaySetUID, MaySetGIDs bool
	capabilities          capabilities
}

// Self describes this process.
func Self() Process {
	p := Process{UID: unix.Geteuid(), GID: unix.Getegid(), Mixed: mixed(), capabilities: readCapabilities()}
	p.Groups, _ = unix.Getgroups()
	held := p.capabilities.effective
	policy, _ := os.ReadFile("/proc/self/setgroups") // a user namespace can forbid the call even to its root
	p.MaySetUID = held.has(unix.CAP_SETUID)
	p.MaySetGIDs = held.has(unix.CAP_SETGID) && !strings.HasPrefix(string(policy), "deny")
	return p
}

func mixed() bool { return unix.Getuid() != unix.Geteuid() || unix.Getgid() != unix.Getegid() }

// Change is what --user comes to.
type Change struct {
	// Asked is the account that --user names, and Account the one that drainit gets.
	Asked, Account Account
	from           Process
	setGroups      bool
}

// Plan works out how a process gets to the account that spec names. One that is
// not root, and has no right to become that user, stays what it is: the platform
// has then picked the user. Root never stays root by default.
func (f Files) Plan(spec string, from Process) (Change, error) {
	asked, err := f.Lookup(spec)
	if err != nil {
		return Change{}, err
	}
	c := Change{Asked: asked, Account: asked, from: from}
	c.Account.Groups = slices.Clone(asked.Groups)
	same := asked.UID == from.UID
	switch {
	case from.MaySetGIDs && (same || from.MaySetUID):
		c.setGroups = true
		for _, group := range f.addedGroups(from) {
			c.Account.join(group)
		}
		return c, nil
	case from.UID == 0 && (!same || asked.groupNamed && asked.GID != from.GID):
		return Change{}, c.refused(unix.EPERM)
	case from.MaySetUID && !same: // it was meant to change, and would take its groups along
		return Change{}, c.refused(unix.EPERM)
	case !same:
		c.Account = Account{UID: from.UID, Name: f.name(from.UID)}
	}
	c.Account.GID, c.Account.Groups = from.GID, slices.Clone(from.Groups)
	c.Account.join(from.GID)
	return c, nil
}

// addedGroups returns the groups that the platform gave the process, as with
// fsGroup or --group-add. A runtime also gives it those that the group file lists
// for its user: for root on Alpine, disk and wheel among them.
func (f Files) addedGroups(p Process) []int {
	own := append(f.groupsOf(0), 0)
	if p.UID != 0 {
		own = append(append(own, p.GID), f.groupsOf(p.UID)...)
	}
	return slices.DeleteFunc(slices.Clone(p.Groups), func(group int) bool { return slices.Contains(own, group) })
}

// NewOwner returns the account, or nil if drainit has no right to change user and
// so makes its files as that user already.
func (c Change) NewOwner() *Account {
	if !c.setGroups {
		return nil
	}
	return &c.Account
}

// Short reports whether drainit gets another user or group than was asked for.
func (c Change) Short() bool {
	return c.Account.UID != c.Asked.UID || c.Account.GID != c.Asked.GID || c.KeepsRootGroup()
}

// KeepsRootGroup reports whether an ordinary user stays in group 0 unasked.
func (c Change) KeepsRootGroup() bool { return c.Account.UID != 0 && c.Account.In(0) && !c.Asked.In(0) }

func (c Change) refused(err error) error {
	return hint.With(fmt.Errorf("cannot become user %s from user %d: %w", c.Asked, c.from.UID, err),
		"start the container with CAP_SETUID and CAP_SETGID, or have the platform set the user")
}
