package platform

import (
	"golang.org/x/sys/unix"

	"github.com/drainit/drainit/internal/logging"
)

// terminationLog is the file whose text Kubernetes shows as why a container ended.
const terminationLog = "/dev/termination-log"

// WriteTermination adds a line to that file if it exists, after any that the
// service wrote. An empty cause writes nothing.
func WriteTermination(cause string) {
	if cause == "" {
		return
	}
	if fd, err := unix.Open(terminationLog, unix.O_WRONLY|unix.O_APPEND|unix.O_NONBLOCK|unix.O_CLOEXEC, 0); err == nil {
		_, _ = unix.Write(fd, logging.AsText(cause, ""))
		_ = unix.Close(fd)
	}
}
