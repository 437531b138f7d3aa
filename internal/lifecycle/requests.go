package lifecycle

// Requests is what the kernel showed of the service's requests during a stop.
type Requests struct {
	// Waited is how many requests the stop signal was delayed for.
	Waited int
	// Servers are the processes that served requests when the service was first
	// signalled or asked to stop. A database, broker or port mapper is not among them.
	Servers []ServerRequests
}

// ServerRequests is what became of one server's requests. A worker that shares
// its parent's listening socket is counted with the parent.
type ServerRequests struct {
	PID  int
	Name string
	// Seen is false if the kernel did not show its connections. The counts then say nothing.
	Seen bool
	// Cut counts the requests that had no reply when the server closed their connections.
	Cut int
	// Likely counts those that seemed to be in flight, such as a reply that it was still writing. They
	// are taken for cut if it died of a signal. If it exited by itself, they may have been complete.
	// For a server behind a proxy, these are the proxy's requests in flight at the stop signal.
	Likely int
	// Unsure counts the connections that were probably idle, though the kernel could not prove it.
	Unsure int
}

// Server returns the evidence for a process, and whether that process was a server.
func (r Requests) Server(pid int) (ServerRequests, bool) {
	for _, server := range r.Servers {
		if server.PID == pid {
			return server, true
		}
	}
	return ServerRequests{}, false
}

// Drained reports whether it is certain that the server had no request in flight when it went.
func (s ServerRequests) Drained() bool { return s.Seen && s.Cut+s.Likely+s.Unsure == 0 }
