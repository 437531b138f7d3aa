package sockets

import (
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
)

// Listener is a listening TCP or Unix socket.
type Listener struct {
	// Inode is the N in the "socket:[N]" that /proc shows for its descriptors.
	Inode uint64
	// Port is zero for a Unix socket.
	Port Port
	// Loopback is set for a TCP socket that no other host can reach.
	Loopback bool
	// UID is the user who opened a TCP socket.
	UID int
}

// Listeners returns every listener of this network namespace that the kernel shows.
func Listeners() []Listener {
	var found []Listener
	add := func(s socket) {
		if s.state == listening {
			found = append(found, Listener{Inode: uint64(s.inode), Port: s.local, Loopback: s.localIP.IsLoopback(), UID: int(s.uid)})
		}
	}
	// /proc/net/tcp walks every connection of the machine, so it is the second choice.
	if new(Table).dump(1<<listening, add) != nil {
		found = nil
		_ = readProcNet(add)
	}
	table, _ := os.ReadFile(procNet + "unix")
	return append(found, parseUnixListeners(string(table))...)
}

func parseUnixListeners(table string) []Listener {
	const acceptsConnections = "00010000" // __SO_ACCEPTCON, the only flag that is printed
	var found []Listener
	for line := range strings.Lines(table) {
		if fields := strings.Fields(line); len(fields) > 6 && fields[3] == acceptsConnections {
			inode, _ := strconv.ParseUint(fields[6], 10, 64)
			found = append(found, Listener{Inode: inode})
		}
	}
	return found
}

// Clients returns, for each of the ports, the inodes of the sockets that are connected to
// it. That of a client outside this network namespace is zero. Without sock_diag it finds none.
func Clients(ports []Port) map[Port][]uint64 {
	var served []socket
	inodes := map[Endpoints]uint64{}
	_ = new(Table).dump(1<<established, func(s socket) {
		if slices.Contains(ports, s.local) {
			served = append(served, s)
		}
		if slices.Contains(ports, s.remote) {
			inodes[Endpoints{s.remote, netip.AddrPortFrom(s.localIP, uint16(s.local))}] = uint64(s.inode)
		}
	})
	clients := map[Port][]uint64{}
	for _, s := range served {
		clients[s.local] = append(clients[s.local], inodes[s.connection().Endpoints()])
	}
	return clients
}
