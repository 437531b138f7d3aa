package health

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/drainit/drainit/internal/hint"
	"github.com/drainit/drainit/internal/sockets"
)

// Address is where the endpoints are served. Without an IP it is every address.
type Address struct {
	IP   netip.Addr
	Port sockets.Port
}

// ParsePort reads a port number.
func ParsePort(text string) (sockets.Port, error) {
	n, err := strconv.ParseUint(strings.TrimSpace(text), 10, 16)
	if err != nil || n == 0 {
		return 0, hint.New("the port is not a number from 1 to 65535", "give a port such as 8080")
	}
	return sockets.Port(n), nil
}

// ParseAddress reads 8081, :8081, 127.0.0.1:8081, localhost:8081 or [::1]:8081.
func ParseAddress(text string) (a Address, err error) {
	const forms = "write PORT, :PORT, IP:PORT or [IPv6]:PORT, such as :8081"
	host, port := "", strings.TrimSpace(text)
	if strings.Contains(port, ":") {
		host, port, err = net.SplitHostPort(port)
		if err != nil {
			return a, hint.New("it is not an address", forms)
		}
	}
	a.Port, err = ParsePort(port)
	if err != nil {
		return a, hint.With(err, forms)
	}
	if strings.EqualFold(host, "localhost") {
		host = "127.0.0.1"
	}
	if host != "" {
		a.IP, err = netip.ParseAddr(host)
		if err != nil {
			return a, hint.New("its host is not an IP address", forms)
		}
	}
	return a, nil
}

func (a Address) String() string {
	if !a.IP.IsValid() {
		return ":" + a.Port.String()
	}
	return netip.AddrPortFrom(a.IP, uint16(a.Port)).String()
}

// Endpoint returns the target at which this machine reaches one of the endpoints.
func (a Address) Endpoint(path string) Target {
	host := "localhost"
	if a.IP.IsValid() && !a.IP.IsUnspecified() {
		host = a.IP.String()
	}
	return Target{Kind: HTTP, Name: path, Hosts: []HostPort{{host, a.Port}}, Path: path}
}

func socketAddress(ip netip.Addr, port sockets.Port) unix.Sockaddr {
	ip = ip.Unmap()
	if ip.Is4() {
		return &unix.SockaddrInet4{Addr: ip.As4(), Port: int(port)}
	}
	return &unix.SockaddrInet6{Addr: ip.As16(), Port: int(port)}
}

func newSocket(address unix.Sockaddr) (int, error) {
	family := unix.AF_UNIX
	switch address.(type) {
	case *unix.SockaddrInet4:
		family = unix.AF_INET
	case *unix.SockaddrInet6:
		family = unix.AF_INET6
	}
	return unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
}

// Claim marks the port as this drainit's until it exits, and reports false if
// another drainit in this container has done so. The mark is an abstract socket.
// A pod's containers share those, so its name holds the root file system's identity.
func (a Address) Claim() bool {
	var root unix.Stat_t
	_ = unix.Stat("/", &root)
	mark := &unix.SockaddrUnix{Name: fmt.Sprintf("@drainit-health-%s-%x-%x", a.Port, root.Dev, root.Ino)}
	fd, err := newSocket(mark)
	if err == nil {
		err = unix.Bind(fd, mark)
		if err != nil {
			_ = unix.Close(fd)
		}
	}
	return !errors.Is(err, unix.EADDRINUSE)
}
