package health

import (
	"errors"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/drainit/drainit/internal/poll"
	"github.com/drainit/drainit/internal/program"
)

// pathAttempt runs its check beside the loop, because any use of a path can
// hang with its file system.
type pathAttempt struct {
	worker *poll.Worker
	finish func(error)
}

func besideLoop(host Host, finish func(error), check func() error) attempt {
	var err error
	return pathAttempt{host.Loop.NewWorker(func() { err = check() }, func() { finish(err) }), finish}
}

func (a pathAttempt) start() {
	if !a.worker.Start() {
		a.finish(errStillRunning)
	}
}

func (pathAttempt) abort() {}

// connectUnix passes if a Unix stream socket accepts a connection.
func connectUnix(host Host, t Target, finish func(error)) attempt {
	address := &unix.SockaddrUnix{Name: t.Path}
	if !strings.HasPrefix(t.Path, "@") {
		address.Name = program.Within(host.Dir, t.Path)
	}
	return besideLoop(host, finish, func() error {
		fd, err := newSocket(address)
		if err != nil {
			return err
		}
		defer unix.Close(fd)
		return unix.Connect(fd, address)
	})
}

// findFile passes if a file exists.
func findFile(host Host, t Target, finish func(error)) attempt {
	path := []byte(program.Within(host.Dir, t.Path) + "\x00")
	return besideLoop(host, finish, func() error { return stat(path, &unix.Stat_t{}) })
}

var errUnchanged = errors.New("the file has not been touched")

// watchFile passes if a file has been modified since the last try.
func watchFile(host Host, t Target, finish func(error)) attempt {
	path := []byte(program.Within(host.Dir, t.Path) + "\x00")
	var info unix.Stat_t
	return besideLoop(host, finish, func() error {
		before := info.Mtim
		err := stat(path, &info)
		if err == nil && info.Mtim == before {
			return errUnchanged
		}
		return err
	})
}

// stat takes a path that ends in NUL, of which unix.Stat would make a new copy
// at each try. O_PATH opens nothing, and unlike stat's, the number of openat
// has the same name on every CPU.
func stat(path []byte, info *unix.Stat_t) error {
	dir := unix.AT_FDCWD
	fd, _, errno := unix.Syscall(unix.SYS_OPENAT, uintptr(dir), uintptr(unsafe.Pointer(&path[0])), unix.O_PATH|unix.O_CLOEXEC)
	if errno != 0 {
		return errno
	}
	defer unix.Close(int(fd))
	return unix.Fstat(int(fd), info)
}
