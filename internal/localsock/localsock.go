// Package localsock makes the Unix sockets through which the service talks to drainit.
package localsock

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Socket is a bound, non-blocking Unix socket.
type Socket struct {
	FD int
	// Address is a path, or an abstract name with "@" for its leading NUL.
	Address string
}

// Bind makes a socket of the given type at a path if any usual place is
// writable, because some clients cannot use anything else, and otherwise at an
// abstract name. Anyone may connect: the service can change its user, so callers
// must check who the peer is.
func Bind(purpose string, socketType int) (Socket, error) {
	fd, err := unix.Socket(unix.AF_UNIX, socketType|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err == nil {
		err = AskForSenders(fd)
	}
	if err != nil {
		return Socket{}, err
	}
	name := fmt.Sprintf("drainit-%s-%016x", purpose, rand.Uint64())
	for _, dir := range []string{"/dev/shm/", "/run/", "/tmp/"} {
		if unix.Bind(fd, &unix.SockaddrUnix{Name: dir + name}) == nil {
			return Socket{fd, dir + name}, unix.Chmod(dir+name, 0o666)
		}
	}
	// Some clients, Node 20 among them, pad an abstract name with NULs to the
	// full size of the field. A name that fills it is the same to all of them.
	// libsystemd refuses one that long, and so does x/sys.
	if name = "@" + name; socketType == unix.SOCK_STREAM {
		name += strings.Repeat("-", len(unix.RawSockaddrUnix{}.Path)-len(name))
	}
	return Socket{fd, name}, syscall.Bind(fd, &syscall.SockaddrUnix{Name: name})
}

// AskForSenders has the kernel name the sender of each message to or from fd.
func AskForSenders(fd int) error {
	return unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_PASSCRED, 1)
}

// Peer is who is at the other end of a socket, as the kernel tells it. The PID
// is zero for a process that has none in this namespace, or if it does not tell.
type Peer struct{ PID, UID int }

// PeerOf returns who made a connection.
func PeerOf(fd int) (Peer, error) {
	credentials, err := unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err != nil {
		return Peer{}, err
	}
	return Peer{int(credentials.Pid), int(credentials.Uid)}, nil
}

// Receive reads a message, and returns its sender.
func Receive(fd int, buf []byte) (n int, sender Peer, err error) {
	// There is room for the credentials alone, so the kernel closes any
	// descriptors that were sent, which is what sd_notify's BARRIER=1 waits for.
	var control struct {
		header      unix.Cmsghdr
		credentials unix.Ucred
	}
	data := unix.Iovec{Base: &buf[0]}
	data.SetLen(len(buf))
	message := unix.Msghdr{Iov: &data, Iovlen: 1, Control: (*byte)(unsafe.Pointer(&control))}
	message.SetControllen(int(unsafe.Sizeof(control)))
	// unix.Recvmsg would leave garbage at each heartbeat.
	size, _, errno := unix.Syscall(unix.SYS_RECVMSG, uintptr(fd), uintptr(unsafe.Pointer(&message)), unix.MSG_CMSG_CLOEXEC)
	if errno != 0 {
		return 0, sender, errno
	}
	if control.header.Type == unix.SCM_CREDENTIALS {
		sender = Peer{int(control.credentials.Pid), int(control.credentials.Uid)}
	}
	return int(size), sender, nil
}

// Remove deletes the socket's path, if it has one.
func (s Socket) Remove() {
	if strings.HasPrefix(s.Address, "/") {
		_ = unix.Unlink(s.Address)
	}
}
