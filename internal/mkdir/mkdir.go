// Package mkdir makes directories for a user who may have been there first.
//
// drainit does this as root, often on a volume that the service has written to.
// With a link to /etc left in it, mkdir -p and chown would give /etc away. So a
// path is walked one name at a time, by descriptor, and a link is followed only
// where nobody but root could have put it.
package mkdir

import (
	"errors"
	"fmt"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/drainit/drainit/internal/account"
	"github.com/drainit/drainit/internal/hint"
)

// maxLinks is the kernel's own limit for one path.
const maxLinks = 40

// directory is an open one.
type directory struct {
	fd   int
	path string
	info unix.Stat_t
	// fixed is whether only root can have decided which directory the path leads to.
	fixed bool
}

// sealed reports whether only root can have decided what is in the directory.
func (d *directory) sealed() bool { return d.fixed && d.info.Uid == 0 && d.info.Mode&0o022 == 0 }

// fixes reports whether only root can have put child in the directory. In a sticky
// one such as /tmp, others cannot replace root's entries, and can move in only a
// directory that they may write to.
func (d *directory) fixes(child *unix.Stat_t) bool {
	sticky := d.fixed && d.info.Uid == 0 && d.info.Mode&unix.S_ISVTX != 0
	return d.sealed() || sticky && child.Uid == 0 && child.Mode&0o022 == 0
}

type maker struct {
	owner *account.Account
	open  []*directory
	gifts []*directory
}

// All makes each directory and its parents. Unless owner is nil it gives owner
// those that it made, and the named ones, but nothing that is in them.
func All(paths []string, owner *account.Account) error {
	m := maker{owner: owner}
	defer func() {
		for _, d := range m.open {
			_ = unix.Close(d.fd)
		}
	}()
	for _, name := range paths {
		if err := m.walk(name); err != nil {
			return explain(fmt.Errorf("cannot make the directory %s for --mkdir: %w", name, err))
		}
	}
	// Last, because root without CAP_DAC_OVERRIDE cannot write to what it has given away.
	for i := 0; owner != nil && i < len(m.gifts); i++ {
		if err := m.gifts[i].give(*owner); err != nil {
			return hint.With(fmt.Errorf("cannot give %s to user %s for --mkdir: %w", m.gifts[i].path, owner, err),
				"mount it writable and keep CAP_CHOWN, or have the platform set its owner, as with fsGroup")
		}
	}
	return nil
}

func explain(err error) error {
	if hint.Of(err) != "" {
		return err
	}
	return hint.With(err, "make it in the image, or mount a volume there that this user may write to")
}

func (m *maker) walk(name string) error {
	if name == "" {
		return hint.New("its name is empty", "check the variable that it comes from")
	}
	if !path.IsAbs(name) {
		here, err := unix.Getwd()
		if err != nil {
			return err
		}
		name = here + "/" + name
	}
	root, err := m.enter(unix.AT_FDCWD, "/", "/")
	if err != nil {
		return err
	}
	root.fixed = true
	// ".." goes back along the trail: a directory can be moved while it is open.
	trail := []*directory{root}
	for links := 0; name != ""; {
		var next string
		next, name, _ = strings.Cut(name, "/")
		if next == ".." && len(trail) > 1 {
			trail = trail[:len(trail)-1]
		}
		if next == "" || next == "." || next == ".." {
			continue
		}
		parent := trail[len(trail)-1]
		child, err := m.child(parent, next)
		if err != nil {
			return err
		}
		if child.info.Mode&unix.S_IFMT == unix.S_IFDIR {
			trail = append(trail, child)
			continue
		}
		if links++; links > maxLinks {
			return unix.ELOOP
		}
		target, err := m.follow(parent, child)
		if err != nil {
			return err
		}
		if name = target + "/" + name; path.IsAbs(target) {
			trail = trail[:1]
		}
	}
	if len(trail) == 1 {
		return hint.New("it is the root directory", "check the variable that it comes from")
	}
	m.gifts = append(m.gifts, trail[len(trail)-1])
	return nil
}

// child opens an entry, which it makes if there is none.
func (m *maker) child(parent *directory, name string) (*directory, error) {
	full, made := path.Join(parent.path, name), false
	child, err := m.enter(parent.fd, name, full)
	if errors.Is(err, unix.ENOENT) {
		err = unix.Mkdirat(parent.fd, name, 0o777)
		if made = err == nil; made || errors.Is(err, unix.EEXIST) { // another container may share the volume
			child, err = m.enter(parent.fd, name, full)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", full, err)
	}
	if child.fixed = parent.fixes(&child.info); made && child.info.Mode&unix.S_IFMT == unix.S_IFDIR {
		m.gifts = append(m.gifts, child)
	}
	return child, nil
}

// enter opens an entry of any type, a link as itself.
func (m *maker) enter(parent int, name, full string) (*directory, error) {
	fd, err := unix.Openat(parent, name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	d := &directory{fd: fd, path: full}
	m.open = append(m.open, d)
	return d, unix.Fstat(fd, &d.info)
}

// follow returns where an entry that is no directory leads.
func (m *maker) follow(parent, link *directory) (string, error) {
	switch {
	case link.info.Mode&unix.S_IFMT != unix.S_IFLNK:
		return "", hint.New(link.path+" is not a directory", "remove it, or check what is mounted there")
	case m.owner != nil && (!parent.sealed() || link.info.Uid != 0):
		return "", hint.New(link.path+" is a symbolic link that a user other than root could have put there",
			"remove the link, or give --mkdir the directory that it leads to")
	}
	target := make([]byte, unix.PathMax)
	n, err := unix.Readlinkat(parent.fd, path.Base(link.path), target)
	return string(target[:max(n, 0)]), err
}

func (d *directory) give(owner account.Account) error {
	group, shared := owner.GID, owner.In(int(d.info.Gid))
	if shared && d.info.Mode&unix.S_ISGID != 0 { // as fsGroup sets it, for a pod's containers to share
		group = int(d.info.Gid)
	}
	owned := int(d.info.Uid) == owner.UID
	if owned && int(d.info.Gid) == group {
		return nil
	}
	err := unix.Fchownat(d.fd, "", owner.UID, group, unix.AT_EMPTY_PATH)
	if errors.Is(err, unix.EBADF) { // gVisor takes such a descriptor only as the start of a path
		err = unix.Fchownat(d.fd, ".", owner.UID, group, 0)
	}
	// NFS and Windows shares refuse a new owner, which does not matter to a user who may write already.
	if owned || shared && d.info.Mode&0o070 == 0o070 || d.info.Mode&0o007 == 0o007 {
		return nil
	}
	return err
}
