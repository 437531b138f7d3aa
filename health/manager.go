package health

import (
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/drainit/drainit/internal/environ"
)

// The variables of sd_notify.
const (
	NotifySocketVar = "NOTIFY_SOCKET"
	WatchdogTimeVar = "WATCHDOG_USEC"
	WatchdogPIDVar  = "WATCHDOG_PID"
)

// Manager is the service manager above drainit. The zero value is none.
type Manager struct {
	socket *unix.SockaddrUnix
	// Watchdog is the longest gap that it allows between two WATCHDOG=1, or zero.
	Watchdog time.Duration
}

// FindManager returns the manager that drainit's own environment describes.
func FindManager(env environ.Env) (m Manager) {
	if env.Get(NotifySocketVar) == "" {
		return m
	}
	m.socket = &unix.SockaddrUnix{Name: env.Get(NotifySocketVar)}
	micros, err := strconv.ParseUint(env.Get(WatchdogTimeVar), 10, 53) // more would overflow a Duration
	if pid := env.Get(WatchdogPIDVar); err == nil && (pid == "" || pid == strconv.Itoa(os.Getpid())) {
		m.Watchdog = time.Duration(micros) * time.Microsecond
	}
	return m
}

// Exists reports whether there is a manager.
func (m Manager) Exists() bool { return m.socket != nil }

// Send tells the manager a line, such as "READY=1", if there is a manager.
func (m Manager) Send(line string) error {
	if !m.Exists() {
		return nil
	}
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return unix.Sendto(fd, []byte(line+"\n"), 0, m.socket)
}
