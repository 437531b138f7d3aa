// Package sockets asks the kernel about a TCP port of this network namespace.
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
	unread, unsent    uint32

	timed                    bool   // tcp_info gave the next four
	segmentsOut, segmentsIn  uint32 // that carried data
	sinceSent, sinceReceived time.Duration

	interactive bool // the kernel's "pingpong" mode, which only /proc/net shows
}

// Table queries the kernel. The zero value is ready for use.
type Table struct {
	buf       []byte
	histories map[uint32]history // by inode; nil until the first look
}

// Listening reports whether the kernel shows a listener on the port, at any address.
func (t *Table) Listening(port Port) bool {
	found := false
	_ = t.dump(1<<listening, func(s socket) { found = found || s.local == port })
	return found
}

// InFlight returns how many connections to the port await or are receiving a
// reply. Without sock_diag it counts every established one, and exact is false.
func (t *Table) InFlight(port Port, now time.Duration) (count int, exact bool, err error) {
	var served []socket
	gone := map[Port]bool{} // local clients that have closed, drainit's checks among them
	const states = 1<<established | 1<<finWait1 | 1<<finWait2 | 1<<closeWait | 1<<lastAck | 1<<closing
	if t.dump(states, func(s socket) {
		if s.local == port {
			served = append(served, s)
		} else if s.remote == port && s.inode == 0 && s.state != established {
			gone[s.local] = true
		}
	}) != nil {
		err = readProcNet(func(s socket) {
			if s.local == port && s.state == established {
				count++
			}
		})
		return count, false, err
	}

	ties, earlier := map[uint32]bool{}, t.histories
	t.histories = make(map[uint32]history, len(served))
	for _, s := range served {
		h := earlier[s.inode].next(s, now)
		if earlier == nil {
			h = firstHistory(s, now)
		}
		t.histories[s.inode] = h
		switch activity := s.activity(h.silence); {
		case s.state == closeWait && gone[s.remote]:
		case activity == busy:
			count++
		case activity == tied:
			ties[s.inode] = true
		}
	}
	if len(ties) > 0 {
		// A prompt reply puts a socket in interactive mode. It leaves that mode
		// when a request has gone unanswered for the delayed-ACK time, 40 ms.
		_ = readProcNet(func(s socket) {
			if s.interactive {
				delete(ties, s.inode)
			}
		})
	}
	return count + len(ties), true, nil
}

type activity int

const (
	idle activity = iota
	busy
	// tied means that the last data in and out fell in one clock tick: either a
	// prompt reply, or the next request right behind a reply.
	tied
)

func (s socket) activity(silence time.Duration) activity {
	switch {
	case s.state != established && s.state != closeWait:
		// The server has closed, but the rest of its reply would vanish with
		// the container's network. The FIN counts as one byte.
		if s.unsent > 1 {
			return busy
		}
	case !s.timed, s.unsent > 0, min(s.sinceSent, s.sinceReceived) < silence:
		return busy
	case s.segmentsIn == 0: // opened ahead of need
	case s.unread > 0 && s.state == established, s.segmentsOut == 0, s.sinceReceived < s.sinceSent:
		return busy
	case s.sinceReceived == s.sinceSent:
		return tied
	}
	return idle
}
