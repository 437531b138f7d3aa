package health

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/drainit/drainit/internal/poll"
)

// resolver finds the addresses of a target's hosts.
//
// A dead first nameserver makes every answer take longer than a try may. So
// after an answer that came late, a try does not wait for its own look-up: it
// uses the last answer, and leaves the new one to the next try.
type resolver struct {
	found  func([]unix.Sockaddr, error)
	worker *poll.Worker // nil if no host needs DNS

	addresses []unix.Sockaddr
	err       error
	asking    bool // a look-up is under way
	overdue   bool // and a try has ended since it began
	slow      bool // the last answer was overdue
	waiting   bool // a try wants the next answer
}

func newResolver(loop *poll.Loop, hosts []HostPort, found func([]unix.Sockaddr, error)) *resolver {
	r := &resolver{found: found}
	r.addresses, r.err = addressesOf(hosts, needsDNS)
	if r.err == nil {
		return r
	}
	var addresses []unix.Sockaddr
	var err error
	r.worker = loop.NewWorker(func() {
		addresses, err = addressesOf(hosts, askDNS)
		if len(addresses) > 0 {
			err = nil // one host is enough
		}
	}, func() {
		r.addresses, r.err = addresses, err
		r.asking, r.slow, r.overdue = false, r.overdue, false
		if r.waiting {
			r.waiting = false
			found(r.addresses, r.err)
		}
	})
	return r
}

// resolve calls found, now or later.
func (r *resolver) resolve() {
	if r.worker != nil {
		r.worker.Start()
		r.asking, r.waiting = true, !r.slow
	}
	if !r.waiting {
		r.found(r.addresses, r.err)
	}
}

// cancel ends the wait, but not the look-up.
func (r *resolver) cancel() { r.waiting, r.overdue = false, r.asking }

// addressesOf returns all that it finds, and the first error.
func addressesOf(hosts []HostPort, lookUp func(name string) ([]netip.Addr, error)) (addresses []unix.Sockaddr, first error) {
	for _, h := range hosts {
		ip, err := netip.ParseAddr(h.Host)
		ips := []netip.Addr{ip}
		if h.Host == "localhost" { // an image may have no /etc/hosts
			ips = []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}
		} else if err != nil {
			ips, err = lookUp(h.Host)
			first = cmp.Or(first, err)
		}
		for _, ip := range ips {
			addresses = append(addresses, socketAddress(ip, h.Port))
		}
	}
	return addresses, first
}

func needsDNS(string) ([]netip.Addr, error) { return nil, errors.ErrUnsupported }

func askDNS(name string) ([]netip.Addr, error) {
	ips, err := (&net.Resolver{PreferGo: true}).LookupNetIP(context.Background(), "ip", name)
	if failed, is := errors.AsType[*net.DNSError](err); is {
		err = errors.New("cannot resolve the host: " + failed.Err) // the name may come from a variable
	}
	return ips, err
}
