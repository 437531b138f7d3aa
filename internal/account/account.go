// Package account makes drainit another user.
package account

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/sys/user"

	"github.com/drainit/drainit/internal/hint"
)

// Account is a user with its groups.
type Account struct {
	UID, GID int
	Groups   []int // GID is one of them
	// Name is the number, for a user that the passwd file lacks.
	Name, Home string
	// groupNamed is whether the group was asked for, and not just looked up.
	groupNamed bool
}

// Files are where users and groups are listed.
type Files struct{ Passwd, Group string }

// System is the image's own pair of files.
var System = Files{"/etc/passwd", "/etc/group"}

// Check refuses what is not USER or USER:GROUP. An empty user would mean root.
func Check(spec string) error {
	if name, groupName, _ := strings.Cut(spec, ":"); name == "" || strings.Contains(groupName, ":") {
		return hint.New("it does not have the form USER or USER:GROUP", "write names or numbers, as in app or 1000:1000")
	}
	return nil
}

// Lookup resolves USER[:GROUP]. Numbers need neither file.
func (f Files) Lookup(spec string) (Account, error) {
	name, groupName, _ := strings.Cut(spec, ":")
	name, groupName = strings.TrimSpace(name), strings.TrimSpace(groupName)
	if err := Check(name + ":" + groupName); err != nil {
		return Account{}, fmt.Errorf("cannot use --user %q: %w", spec, err)
	}
	found, err := user.GetExecUserPath(name+":"+groupName, &user.ExecUser{Gid: -1, Home: "/"}, f.Passwd, f.Group)
	switch {
	case errors.Is(err, user.ErrNoPasswdEntries):
		return Account{}, hint.New("cannot find the user "+name+" in "+f.Passwd, "add the user to the image, or use numbers: --user 1000:1000")
	case errors.Is(err, user.ErrNoGroupEntries):
		return Account{}, hint.New("cannot find the group "+groupName+" in "+f.Group, "add the group to the image, or use numbers: --user 1000:1000")
	case err != nil:
		return Account{}, hint.With(fmt.Errorf("cannot use --user %s: %w", spec, err), "write USER or USER:GROUP, as names or numbers")
	}
	a := Account{UID: found.Uid, GID: found.Gid, Groups: found.Sgids, Name: name, Home: found.Home, groupNamed: groupName != ""}
	if _, err := strconv.Atoi(name); err == nil {
		a.Name = f.name(a.UID)
	}
	if a.GID < 0 { // a number with no entry, which the library would put in root's group
		a.GID = a.UID
	}
	a.join(a.GID)
	return a, nil
}

func (f Files) name(uid int) string {
	if users, _ := user.ParsePasswdFileFilter(f.Passwd, func(u user.User) bool { return u.Uid == uid }); len(users) > 0 {
		return users[0].Name
	}
	return strconv.Itoa(uid)
}

// groupsOf returns the groups that the files give to a user.
func (f Files) groupsOf(uid int) []int {
	a, _ := f.Lookup(strconv.Itoa(uid))
	return a.Groups
}

func (a *Account) join(group int) {
	if !a.In(group) {
		a.Groups = append(a.Groups, group)
	}
}

// In reports whether the account is a member of group.
func (a Account) In(group int) bool { return slices.Contains(a.Groups, group) }

// String returns the user and group as numbers.
func (a Account) String() string { return strconv.Itoa(a.UID) + ":" + strconv.Itoa(a.GID) }
