package plan

import (
	"slices"
	"syscall"

	"github.com/drainit/drainit/forward/known"
	"github.com/drainit/drainit/internal/process"
)

// Server is a process that listens.
type Server struct {
	process.Process
	known.Program          // its row in the table, if it has one
	Listeners     []uint64 // inodes
	// Unreadable means that its descriptors are unknown, so it may have any listener.
	Unreadable bool
	// Handler is for its stop signal. One with none, below a program that has one, has an unknown one.
	Handler process.Handler
	// Direct means that drainit signals it itself: no trap and no other program stands above it.
	Direct bool
}

// Servers returns the processes that listen, less those that only share a parent's sockets.
func (v Survey) Servers() (servers []Server) {
	var visit func(notes []*note, above []uint64, answered, direct bool)
	visit = func(notes []*note, above []uint64, answered, direct bool) {
		for _, n := range notes {
			if n.isShell() || n.isLauncher() && len(n.children) > 0 || n.isIdler() {
				visit(n.children, above, answered, direct && (!n.isShell() || !n.traps(syscall.SIGTERM)))
				continue
			}
			handler := process.NoHandler
			switch handles := n.handles(syscall.SIGTERM) || n.known().Stop != 0 && n.handles(n.known().Stop); {
			case handles && n.mayFeign():
				handler = process.RuntimeHandler
			case handles:
				handler = process.OwnHandler
			case n.Ignored.Has(syscall.SIGTERM):
				handler = process.IgnoresSignal
			case answered || !n.Masks:
				handler = process.UnknownHandler
			}
			own := slices.DeleteFunc(slices.Clone(n.details().Listeners(n.Process)), func(inode uint64) bool { return slices.Contains(above, inode) })
			if _, readable := n.details().Files(n.Process); len(own) > 0 || !readable {
				servers = append(servers, Server{n.Process, n.known().Program, own, !readable, handler, direct})
			}
			answers := handler != process.NoHandler
			visit(n.children, slices.Concat(above, own), answers, direct && !answers)
		}
	}
	visit(v.tops, nil, false, true)
	return servers
}
