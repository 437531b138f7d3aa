package plan

import (
	"syscall"

	"github.com/drainit/drainit/forward/known"
	"github.com/drainit/drainit/internal/process"
)

// gracefulFor is Graceful for a running process. One that shows no handler for
// the signal, such as BusyBox's httpd, only shares the name.
func gracefulFor(p process.Process, seesHandlers bool) syscall.Signal {
	if sig := known.Graceful(p.Name); sig != 0 && (!seesHandlers || p.Handles(sig)) {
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
