package chown

import (
	"errors"
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/drainit/drainit/internal/account"
)

const (
	// batch is how many names are read at a time, so that memory does not grow with a directory.
	batch = 256
	// maxOpen is how many directories stay open. A tree can be deeper than the limit on descriptors.
	maxOpen = 32
)

// walk is a depth-first walk with a stack of its own.
type walk struct {
	Report
	owner    account.Account
	stack    []*directory // from the top directory down to the current one
	readOnly bool
}

type directory struct {
	name    string
	info    unix.Statx_t
	file    *os.File // nil while the walk is more than maxOpen levels below
	fd      int
	pending []string // names that have been read, and not visited
	allRead bool
}

func openDirectory(parent int, name string) (*directory, error) {
	fd, err := unix.Openat(parent, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	d := &directory{name: name, file: os.NewFile(uintptr(fd), ""), fd: fd}
	d.info, err = stat(fd, "")
	if err != nil {
		d.close()
		return nil, err
	}
	return d, nil
}

func (d *directory) close() {
	_ = d.file.Close()
	d.file = nil
}

func (w *walk) close() {
	for _, d := range w.stack {
		d.close()
	}
}

func (w *walk) current() *directory { return w.stack[len(w.stack)-1] }

// next returns the next name in the current directory.
func (w *walk) next() (name string, found bool) {
	d := w.current()
	if len(d.pending) == 0 && !d.allRead {
		w.read(d)
	}
	if len(d.pending) == 0 {
		return "", false
	}
	name, d.pending = d.pending[0], d.pending[1:]
	return name, true
}

func (w *walk) read(d *directory) {
	names, err := d.file.Readdirnames(batch)
	d.pending, d.allRead = append(d.pending, names...), err != nil
	if errno, is := errors.AsType[unix.Errno](err); is { // and not the end of the directory
		w.keep("", errno)
	}
}

func (w *walk) descend(name string) error {
	d, err := openDirectory(w.current().fd, name)
	if err != nil {
		return err
	}
	if !w.onVolume(&d.info) { // it was swapped for a mount point
		d.close()
		return nil
	}
	w.stack = append(w.stack, d)
	if len(w.stack) > maxOpen {
		// A position in a directory may mean nothing after it is opened again, so the rest is read now.
		far := w.stack[len(w.stack)-1-maxOpen]
		for !far.allRead {
			w.read(far)
		}
		far.close()
	}
	return nil
}

// ascend gives away the current directory, which is finished, and returns to its parent.
func (w *walk) ascend() {
	d := w.current()
	defer d.close()
	if len(w.stack) == 1 {
		w.stack = nil
		return
	}
	if err := w.stack[len(w.stack)-2].reopen(d); err != nil {
		w.keep("", err)
		w.close()
		w.stack = nil
		return
	}
	if int(d.info.Uid) != w.owner.UID {
		w.keep("", w.give(d.fd, "", &d.info))
	}
	w.stack = w.stack[:len(w.stack)-1]
}

// reopen opens a closed directory through its child. If the child has been moved,
// ".." may be outside the tree, and the walk cannot go on.
func (d *directory) reopen(child *directory) error {
	if d.file != nil {
		return nil
	}
	above, err := openDirectory(child.fd, "..")
	if err != nil {
		return err
	}
	if !sameFile(&above.info, &d.info) {
		above.close()
		return errMoved
	}
	d.file, d.fd, d.info = above.file, above.fd, above.info
	return nil
}

// keep records why name, in the current directory, was left. It ignores nil, and an
// entry that has been deleted.
func (w *walk) keep(name string, reason error) {
	if reason == nil || errors.Is(reason, unix.ENOENT) {
		return
	}
	w.readOnly = w.readOnly || errors.Is(reason, unix.EROFS)
	if i := slices.IndexFunc(w.Kept, func(k Kept) bool { return errors.Is(k.Reason, reason) }); i >= 0 {
		w.Kept[i].Count++
		return
	}
	var names []string
	for _, d := range w.stack {
		names = append(names, d.name)
	}
	w.Kept = append(w.Kept, Kept{Reason: reason, Count: 1, First: path.Join(append(names, name)...)})
}
