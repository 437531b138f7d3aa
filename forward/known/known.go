// Package known is the table of programs that drainit treats by name.
package known

import (
	"strings"
	"syscall"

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
