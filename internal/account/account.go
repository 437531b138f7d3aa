// Package account makes drainit another user.
package account

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/moby/sys/user"
	"golang.org/x/sys/unix"

	"github.com/drainit/drainit/internal/hint"
)

// Account is a user with its groups.
type Account struct {
	UID, GID int
	Groups   []int
	Home     string
	// groupNamed is whether the group was asked for, and not just looked up.
	groupNamed bool
}

// Lookup resolves USER[:GROUP] in the given passwd and group files. Numbers
// need neither file.
func Lookup(spec, passwd, group string) (Account, error) {
	found, err := user.GetExecUserPath(spec, &user.ExecUser{Gid: -1, Home: "/"}, passwd, group)
	name, groupName, _ := strings.Cut(spec, ":")
	switch {
	case errors.Is(err, user.ErrNoPasswdEntries):
		return Account{}, hint.New("cannot find the user "+name+" in "+passwd, "add the user to the image, or use numbers: --user 1000:1000")
	case errors.Is(err, user.ErrNoGroupEntries):
		return Account{}, hint.New("cannot find the group "+groupName+" in "+group, "add the group to the image, or use numbers: --user 1000:1000")
	case err != nil:
		return Account{}, hint.With(fmt.Errorf("cannot use --user %s: %w", spec, err), "write USER or USER:GROUP, as names or numbers")
	}
	a := Account{UID: found.Uid, GID: found.Gid, Groups: found.Sgids, Home: found.Home, groupNamed: groupName != ""}
	if a.GID < 0 { // a number with no entry, which the library would put in root's group
		a.GID = a.UID
	}
	if !slices.Contains(a.Groups, a.GID) {
		a.Groups = append(a.Groups, a.GID)
	}
	return a, nil
}

// Become changes every thread of this process to the account.
func (a Account) Become() error {
	already := a.UID == os.Geteuid() && (!a.groupNamed || a.GID == os.Getegid())
	a.shareStdio()
	err := syscall.Setgroups(a.Groups)
	if err == nil {
		err = syscall.Setgid(a.GID)
	}
	if err == nil {
		err = syscall.Setuid(a.UID)
	}
	if err != nil && !already {
		return hint.With(fmt.Errorf("cannot become user %d:%d from user %d: %w", a.UID, a.GID, os.Geteuid(), err),
			"start the container as root with CAP_SETUID and CAP_SETGID, or drop --user and have the platform set the user")
	}
	// The change gave /proc/self to root, and with it /proc/1/fd/1.
	_ = unix.Prctl(unix.PR_SET_DUMPABLE, 1, 0, 0, 0)
	return nil
}

// shareStdio lets the account open /dev/stdout, which is checked against the
// owner of the pipe or terminal. Files, and a terminal that belongs to someone's
// login and not to this session, keep their owner.
func (a Account) shareStdio() {
	for fd := range 3 {
		var info unix.Stat_t
		var mount unix.Statfs_t
		if unix.Fstat(fd, &info) != nil || int(info.Uid) == a.UID {
			continue
		}
		// gVisor has no file system for a pipe that comes from its host.
		pipe := info.Mode&unix.S_IFMT == unix.S_IFIFO && (unix.Fstatfs(fd, &mount) != nil || mount.Type == unix.PIPEFS_MAGIC)
		session, err := unix.IoctlGetUint32(fd, unix.TIOCGSID)
		ownTerminal := err == nil && int(session) == os.Getpid()
		if (pipe || ownTerminal) && unix.Fchown(fd, a.UID, -1) != nil && pipe {
			_ = unix.Fchmod(fd, 0o666) // without CAP_CHOWN; only /proc leads to an unnamed pipe
		}
	}
}
