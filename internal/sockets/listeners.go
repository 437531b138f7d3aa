package sockets

import (
	"os"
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
