package forward

import (
	"slices"
	"sync"
	"time"

	"github.com/drainit/drainit/forward/known"
	"github.com/drainit/drainit/forward/plan"
	"github.com/drainit/drainit/internal/process"
	"github.com/drainit/drainit/internal/procfs"
	"github.com/drainit/drainit/internal/sockets"
)

// surveyLife is how many times its own cost a survey is good for. So a flood of
// signals takes only a share of the loop, and cannot delay a stop request.
const surveyLife = 5

func (v *View) survey() plan.Survey {
	if began := time.Now(); began.After(v.surveyEnd) {
		snapshot, _ := v.Look()
		v.surveyed = plan.NewSurvey(snapshot, v.options.plan())
		v.surveyEnd = time.Now().Add(surveyLife * time.Since(began))
	}
	return v.surveyed
}

func (v *View) identify(p process.Process) known.Identity {
	return known.Identify(p.Name, procfs.Args(p.PID), v.options.Launchers)
}

// newDetails returns a reader for one snapshot, which asks for the listeners at most once.
func newDetails(usable bool) *procfs.Details {
	return procfs.NewDetails(usable, sync.OnceValue(func() map[uint64]bool {
		inodes := map[uint64]bool{}
		for _, l := range sockets.Listeners() {
			inodes[l.Inode] = true
		}
		return inodes
	}))
}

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
		return s.Known && !slices.ContainsFunc(unclaimed, func(l sockets.Listener) bool { return slices.Contains(s.Listeners, l.Inode) })
	})
	for _, unreadable := range []bool{false, true} {
		for _, s := range found {
			server := Server{Cuts: s.Cuts || proxied}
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
