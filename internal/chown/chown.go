// Package chown gives a user what a directory holds, while that user may be
// changing it from another container.
//
// Every call names one entry of an open directory and follows no link, so no swap
// can lead outside the tree. A directory changes owner after its contents: until
// then the user cannot disturb one of root's, and root without CAP_DAC_OVERRIDE can
// still enter it.
package chown

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sys/unix"

	"github.com/drainit/drainit/internal/account"
	"github.com/drainit/drainit/internal/hint"
	"github.com/drainit/drainit/internal/pathwalk"
)

const (
	byHand = "if the service must own it, change its owner yourself"
	again  = "start again while nothing else writes to the volume"
)

// The reasons for which an entry is left alone on purpose.
var (
	errHardLink = hint.New("it has other hard links, which may lie outside the directory", byHand)
	errDevice   = hint.New("it is a device", byHand)
	errChanged  = hint.New("another process was changing it", again)
	errMoved    = hint.New("another process has moved it, which ends the walk", again)
)

// Report is what a walk has done.
type Report struct {
	Changed int
	// Kept has one item for each reason that left entries with another owner.
	Kept []Kept
}

// Kept counts the entries that were left for one reason, and names the first.
type Kept struct {
	Reason error
	Count  int
	First  string
}

// Contents gives owner everything below dir that has another owner, but not dir
// itself. It ends early if ctx does, or if the file system is read-only.
func Contents(ctx context.Context, dir *pathwalk.Entry, owner account.Account) Report {
	w := walk{owner: owner}
	defer w.close()
	top, err := openDirectory(dir.FD, ".")
	if err != nil {
		w.keep(dir.Path, err)
		return w.Report
	}
	top.name = dir.Path
	w.stack = []*directory{top}
	for len(w.stack) > 0 && !w.readOnly && ctx.Err() == nil {
		if name, found := w.next(); found {
			w.keep(name, w.visit(name))
		} else {
			w.ascend()
		}
	}
	return w.Report
}

// visit handles one entry of the current directory, and returns why it was left, if it was.
func (w *walk) visit(name string) error {
	parent := w.current()
	info, err := stat(parent.fd, name)
	switch fileType := info.Mode & unix.S_IFMT; {
	case err != nil:
		return err
	case !w.onVolume(&info):
		return nil
	case fileType == unix.S_IFDIR:
		return w.descend(name)
	case int(info.Uid) == w.owner.UID:
		return nil
	case fileType == unix.S_IFBLK || fileType == unix.S_IFCHR:
		return errDevice
	case info.Nlink > 1:
		return errHardLink
	case pathwalk.OnlyRootWrites(parent.info.Uid, uint32(parent.info.Mode)):
		return w.give(parent.fd, name, &info)
	}
	return w.giveIfUnchanged(parent.fd, name, &info)
}

// clockTick is the longest time for which Linux stamps changes with the same ctime.
const clockTick = 10 * time.Millisecond

// giveIfUnchanged is for a directory in which a user can replace name, after it
// was examined, by a hard link to some other file. Opening it and counting its links
// is not enough, as that link can be removed again in between. But each link and
// unlink sets the file's ctime.
func (w *walk) giveIfUnchanged(parent int, name string, seen *unix.Statx_t) error {
	if age := time.Since(time.Unix(seen.Ctime.Sec, int64(seen.Ctime.Nsec))); age.Abs() < 2*clockTick {
		time.Sleep(2*clockTick - age)
	}
	fd, err := unix.Openat(parent, name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	info, err := stat(fd, "")
	switch {
	case err != nil:
		return err
	case !sameFile(&info, seen) || info.Ctime != seen.Ctime || info.Nlink > 1:
		return errChanged
	}
	err = w.give(fd, "", &info)
	if errors.Is(err, unix.EBADF) { // gVisor cannot change an owner through such a descriptor
		return w.give(parent, name, &info)
	}
	return err
}

// give changes the owner of name in the directory fd, or with no name of fd itself.
// A group of the user's stays, since fsGroup shares a volume that way.
func (w *walk) give(fd int, name string, info *unix.Statx_t) error {
	group := w.owner.GID
	if w.owner.In(int(info.Gid)) {
		group = int(info.Gid)
	}
	err := unix.Fchownat(fd, name, w.owner.UID, group, unix.AT_SYMLINK_NOFOLLOW|unix.AT_EMPTY_PATH)
	if err == nil {
		w.Changed++
	}
	return err
}

// onVolume reports whether an entry is on the mount where the walk began. A bind
// mount may share that one's device, so mounts are compared by their IDs, which
// Linux gives from 5.8. On overlayfs, only directories have the mount's device.
func (w *walk) onVolume(info *unix.Statx_t) bool {
	top := &w.stack[0].info
	if info.Mask&top.Mask&unix.STATX_MNT_ID != 0 && info.Mode&unix.S_IFMT != unix.S_IFDIR {
		return info.Mnt_id == top.Mnt_id
	}
	return sameDevice(info, top) && info.Mnt_id == top.Mnt_id
}

// stat describes name in the directory fd, or with no name fd itself. It does
// without AT_NO_AUTOMOUNT, which older gVisor refuses.
func stat(fd int, name string) (info unix.Statx_t, err error) {
	err = unix.Statx(fd, name, unix.AT_SYMLINK_NOFOLLOW|unix.AT_EMPTY_PATH, unix.STATX_BASIC_STATS|unix.STATX_MNT_ID, &info)
	return info, err
}

func sameDevice(a, b *unix.Statx_t) bool {
	return a.Dev_major == b.Dev_major && a.Dev_minor == b.Dev_minor
}

func sameFile(a, b *unix.Statx_t) bool { return sameDevice(a, b) && a.Ino == b.Ino }
