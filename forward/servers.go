package forward

import (
	"strings"
	"syscall"

	"github.com/drainit/drainit/internal/procfs"
	"github.com/drainit/drainit/internal/sigset"
)

// GracefulSignals holds every signal that Graceful returns.
var GracefulSignals = sigset.Of(syscall.SIGQUIT, syscall.SIGWINCH, syscall.SIGUSR1)

// Graceful returns the graceful stop signal of a server for which SIGTERM is the
// abrupt one, or zero for any other program.
func Graceful(program string) syscall.Signal {
	switch strings.TrimRight(program, "0123456789.") { // php-fpm8.2, apache2
	case "nginx", "nginx-debug", "php-fpm":
		return syscall.SIGQUIT
	case "httpd", "apache":
		return syscall.SIGWINCH
	case "haproxy":
		return syscall.SIGUSR1
	}
	return 0
}

// gracefulFor is Graceful for a running process. One that shows no handler for
// the signal, such as BusyBox's httpd, only shares the name.
func gracefulFor(p procfs.Process, seesHandlers bool) syscall.Signal {
	if sig := Graceful(p.Name); sig != 0 && (!seesHandlers || p.Handles(sig)) {
		return sig
	}
	return 0
}

// IsGraceful reports whether sig is the graceful signal of a server in the
// snapshot that is the service, or that the service runs through shells alone.
func (s Snapshot) IsGraceful(sig syscall.Signal) bool {
	shells := map[int]bool{}
	for _, p := range s.Processes {
		if s.isService(p) || shells[p.Parent] {
			if gracefulFor(p, s.SeesHandlers) == sig {
				return true
			}
			shells[p.PID] = p.Shell
		}
	}
	return false
}
