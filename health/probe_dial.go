package health

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/drainit/drainit/internal/poll"
	"github.com/drainit/drainit/internal/sockets"
)

// dialAttempt connects to each of a target's addresses until one accepts, and
// for HTTP reads the status. With a numeric host it allocates nothing.
type dialAttempt struct {
	loop   *poll.Loop
	target Target
	finish func(error)

	resolver  *resolver
	addresses []unix.Sockaddr
	table     sockets.Table

	fd                    int // zero when closed
	first, tried          int // indexes into addresses
	firstErr              error
	request               []byte
	reply                 replyReader
	onConnected, onAnswer func()
}

func dial(host Host, target Target, finish func(error)) attempt {
	a := &dialAttempt{loop: host.Loop, target: target, finish: finish}
	a.onConnected, a.onAnswer = a.connected, a.read
	a.resolver = newResolver(host.Loop, target.Hosts, a.resolved)
	if target.Kind == HTTP {
		a.request = target.request()
	}
	return a
}

func (a *dialAttempt) start() {
	a.tried = 0
	// The kernel's table also finds a server that is not bound to loopback,
	// and leaves no empty connection in its log.
	if a.target.Kind == Listener && a.table.Listening(a.target.Hosts[0].Port) {
		a.finish(nil)
	} else {
		a.resolver.resolve()
	}
}

func (a *dialAttempt) resolved(addresses []unix.Sockaddr, err error) {
	a.addresses, a.firstErr = addresses, err
	a.connect()
}

func (a *dialAttempt) connect() {
	for a.tried < len(a.addresses) {
		address := a.addresses[(a.first+a.tried)%len(a.addresses)]
		a.tried++
		fd, err := newSocket(address)
		if err == nil {
			a.fd = fd
			err = unix.Connect(fd, address)
			if err == nil || errors.Is(err, unix.EINPROGRESS) {
				err = a.loop.Watch(fd, poll.Writable, a.onConnected)
			}
		}
		if err == nil {
			return
		}
		a.fail(err)
	}
	a.finish(a.firstErr)
}

func (a *dialAttempt) fail(err error) {
	a.close()
	if a.firstErr == nil {
		a.firstErr = err
	}
}

func (a *dialAttempt) connected() {
	if code, _ := unix.GetsockoptInt(a.fd, unix.SOL_SOCKET, unix.SO_ERROR); code != 0 {
		a.fail(unix.Errno(code))
		a.connect()
		return
	}
	a.first, a.tried = a.first+a.tried-1, 0
	var err error
	if a.request != nil {
		a.reply.reset()
		_, err = unix.Write(a.fd, a.request)
		if err == nil {
			err = a.loop.Watch(a.fd, poll.Readable, a.onAnswer)
			if err == nil {
				return
			}
		}
	}
	a.close()
	a.finish(err)
}

// read goes on to the end of the reply after the verdict. To close earlier
// would put a broken pipe in the server's log at every check.
func (a *dialAttempt) read() {
	var buf [4096]byte
	n, err := unix.Read(a.fd, buf[:])
	switch {
	case errors.Is(err, unix.EAGAIN):
	case n <= 0:
		a.close()
		a.finish(errNoReply)
	default:
		if complete, err := a.reply.feed(buf[:n]); complete {
			a.finish(err)
		}
	}
}

func (a *dialAttempt) abort() {
	if a.fd != 0 && a.tried > 0 { // this address drops packets: begin with the next one
		a.first += a.tried
	}
	a.resolver.cancel()
	a.close()
}

func (a *dialAttempt) close() {
	if a.fd != 0 {
		a.loop.Disconnect(a.fd)
		a.fd = 0
	}
}
