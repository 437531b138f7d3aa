package forward

import (
	"slices"
	"sync"

	"github.com/drainit/drainit/forward/plan"
	"github.com/drainit/drainit/internal/process"
	"github.com/drainit/drainit/internal/procfs"
	"github.com/drainit/drainit/internal/sockets"
)

// Server is one of the service's processes that listens on TCP.
type Server struct {
	Listeners []sockets.Listener
	// Cuts means that its stop signal would cut the requests in flight.
	Cuts bool
}

// Servers returns the service's servers. If some process's descriptors cannot
// be read, the listeners that no other has are taken for its own.
func (v *View) Servers() (servers []Server) {
	own := sync.OnceValue(procfs.OwnSockets)
	unclaimed := slices.DeleteFunc(sockets.Listeners(), func(l sockets.Listener) bool { return l.Port == 0 || slices.Contains(own(), l.Inode) })
	if len(unclaimed) == 0 {
		return nil
	}
	snapshot, _ := v.Look()
	found := plan.NewSurvey(snapshot, v.options.plan()).Servers()
	// The requests of a server on a Unix socket show as the connections of the proxy in front.
	proxied := slices.ContainsFunc(found, func(s plan.Server) bool {
		return s.CutsRequests && !slices.ContainsFunc(unclaimed, func(l sockets.Listener) bool { return slices.Contains(s.Listeners, l.Inode) })
	})
	for _, unreadable := range []bool{false, true} {
		for _, s := range found {
			server := Server{Cuts: s.CutsRequests || s.Handler == process.NoHandler || proxied}
			unclaimed = slices.DeleteFunc(unclaimed, func(l sockets.Listener) bool {
				owns := s.Unreadable == unreadable && (unreadable || slices.Contains(s.Listeners, l.Inode))
				if owns {
					server.Listeners = append(server.Listeners, l)
				}
				return owns
			})
			if len(server.Listeners) > 0 {
				servers = append(servers, server)
			}
		}
	}
	return servers
}
