package sockets

import (
	"net/netip"
	"slices"
	"time"
)

// Connection is one that a client has made to a port here, and that would lose
// data if its server died now with a request in hand.
type Connection struct {
	// Silence is the time since data last went either way, or zero if the
	// kernel does not say.
	Silence time.Duration
}

// Connections returns the open connections to the ports, accepted or still queued.
func (t *Table) Connections(ports []Port) ([]Connection, error) {
	var all []socket
	add := func(s socket) { all = append(all, s) }
	const states = 1<<established | 1<<finWait1 | 1<<finWait2 | 1<<closeWait | 1<<lastAck | 1<<closing
	if t.dump(states, add) == nil {
		return openTo(ports, all), nil
	}
	all = nil
	if err := readProcNet(add); err != nil {
		return nil, err
	}
	// Read after the table, so that a connection accepted in between is still in the excess.
	total, _ := tcpCounter("CurrEstab")
	return append(openTo(ports, all), make([]Connection, unlisted(all, total))...), nil
}

func openTo(ports []Port, all []socket) []Connection {
	localClients := map[netip.AddrPort]bool{}
	for _, s := range all {
		if s.inode != 0 && slices.Contains(ports, s.remote) {
			localClients[netip.AddrPortFrom(s.localIP, uint16(s.local))] = true
		}
	}
	var open []Connection
	for _, s := range all {
		if slices.Contains(ports, s.local) && s.awaited(localClients) {
			open = append(open, Connection{Silence: s.silence})
		}
	}
	return open
}

// awaited reports whether a client may still be waiting on the server's socket.
func (s socket) awaited(localClients map[netip.AddrPort]bool) bool {
	switch s.state {
	case established:
		return true
	case closeWait:
		// The client has finished sending, and may still be reading. Only of a
		// local one, such as a check of drainit's, can it be seen that it has gone.
		local := s.remoteIP.IsLoopback() || s.remoteIP == s.localIP
		return !local || localClients[netip.AddrPortFrom(s.remoteIP, uint16(s.remote))]
	case finWait1, lastAck, closing:
		// The server has closed, but the rest of its reply would vanish with
		// the container's network. The FIN counts as one byte.
		return s.unsent > 1
	default:
		return false
	}
}

// unlisted returns how many of the total of established connections the table
// lacks. gVisor lists only sockets that have a descriptor, and so leaves out
// those that wait to be accepted; which port they are for is unknown. Linux
// lists them all, and its total may also cover half-closed ones.
func unlisted(all []socket, total uint64) uint64 {
	if !slices.ContainsFunc(all, func(s socket) bool { return s.state == listening && s.timerless }) {
		return 0
	}
	for _, s := range all {
		if total > 0 && s.state == established {
			total--
		}
	}
	return total
}
