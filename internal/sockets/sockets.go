// Package sockets asks the kernel about the sockets of this network namespace.
package sockets

import (
	"net/netip"
	"strconv"
	"time"
)

// Port is a TCP port.
type Port uint16

func (p Port) String() string { return strconv.Itoa(int(p)) }

type state uint8

const (
	established state = 1
	finWait1    state = 4
	finWait2    state = 5
	closeWait   state = 8
	lastAck     state = 9
	listening   state = 10
	closing     state = 11
)

type socket struct {
	state             state
	local, remote     Port
	localIP, remoteIP netip.Addr
	inode             uint32 // zero if no process has it open
	unsent            uint32
	silence           time.Duration // since data last went either way; only sock_diag tells
	timerless         bool          // /proc/net shows a retransmission timeout of zero, as only gVisor's does
}

// Table queries the kernel. The zero value is ready for use.
type Table struct {
	buf []byte
}

// Listening reports whether the kernel shows a listener on the port, at any address.
func (t *Table) Listening(port Port) bool {
	found := false
	_ = t.dump(1<<listening, func(s socket) { found = found || s.local == port })
	return found
}
