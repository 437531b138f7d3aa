package health

import (
	"bytes"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/drainit/drainit/internal/localsock"
	"github.com/drainit/drainit/internal/poll"
)

// Message is what drainit understands of one sd_notify datagram.
type Message struct{ Ready, Stopping, Watchdog, Trigger bool }

func parseMessage(datagram []byte) (m Message) {
	for line := range bytes.Lines(datagram) {
		switch string(bytes.Trim(line, " \t\r\n\x00")) {
		case "READY=1":
			m.Ready = true
		case "STOPPING=1":
			m.Stopping = true
		case "WATCHDOG=1":
			m.Watchdog = true
		case "WATCHDOG=trigger":
			m.Trigger = true
		}
	}
	return m
}

// ListenNotify opens a socket for sd_notify, and passes on the messages whose
// sender believe accepts.
func ListenNotify(loop *poll.Loop, believe func(localsock.Peer) bool, notified func(Message)) (localsock.Socket, error) {
	socket, err := localsock.Bind("notify", unix.SOCK_DGRAM)
	if err == nil {
		datagram := make([]byte, 4096)
		err = loop.Watch(socket.FD, poll.Readable, func() {
			n, sender, _ := localsock.Receive(socket.FD, datagram)
			if message := parseMessage(datagram[:n]); message != (Message{}) && believe(sender) {
				notified(message)
			}
		})
	}
	if err != nil {
		socket.Remove()
		return socket, fmt.Errorf("cannot open the socket for sd_notify: %w", err)
	}
	return socket, nil
}
