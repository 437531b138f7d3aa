package plan

import (
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/drainit/drainit/forward/known"
	"github.com/drainit/drainit/internal/clock"
)

const (
	// readerGrace is the least time for a reader to finish after its last writer.
	readerGrace = time.Second
	// maxKept bounds the pipes that are held open for one program.
	maxKept = 256
)

// pipe is one that was some process's stdin, and had a writer, when the stop began.
type pipe struct {
	readers, writers []*note
	drained          time.Duration // when its readers' time is up, once the writers have gone
}

// pipes has the pipe that each reader waits for.
type pipes map[*note]*pipe

func findPipes(live []*note) pipes {
	found, byLink := pipes{}, map[string]*pipe{}
	if len(live) < 2 {
		return found
	}
	for _, n := range live {
		switch stdin, isPipe, readable := n.details().Stdin(n.Process); {
		case isPipe:
			if byLink[stdin.Link] == nil {
				byLink[stdin.Link] = &pipe{}
			}
			found[n] = byLink[stdin.Link]
			found[n].readers = append(found[n].readers, n)
		case !readable && !n.isIdler() && !n.isShell() && !n.handles(syscall.SIGTERM) && n.feeder() != nil:
			found[n] = &pipe{readers: []*note{n}} // it may be a tee
		}
	}
	for _, n := range live {
		found.noteWriter(n, byLink)
	}
	for n, p := range found {
		if !slices.ContainsFunc(p.writers, func(w *note) bool { return !w.isBelow(n) }) || found.feeds(p, p, map[*pipe]bool{}) { // a circle has no first
			delete(found, n)
		}
	}
	return found
}

// noteWriter adds n to the pipes that it writes. If its descriptors cannot be
// read, it may be writing to the sibling that started next.
func (ps pipes) noteWriter(n *note, byLink map[string]*pipe) {
	if len(ps) == 0 {
		return
	}
	files, readable := n.details().Files(n.Process)
	for _, file := range files {
		if p := byLink[file.Link]; p != nil && p != ps[n] && !file.Reads() {
			p.writers = append(p.writers, n)
		}
	}
	if above := n.above(); !readable && above != nil {
		if i := slices.Index(above.children, n) + 1; i < len(above.children) && ps[above.children[i]] != nil {
			p := ps[above.children[i]]
			p.writers = append(p.writers, n)
		}
	}
}

// feeds reports whether the readers of from have to end before those of to can.
func (ps pipes) feeds(from, to *pipe, seen map[*pipe]bool) bool {
	seen[to] = true
	for _, writer := range to.writers {
		for n := writer; n != nil; n = n.parent {
			if p := ps[n]; p != nil && (p == from || !seen[p] && ps.feeds(from, p, seen)) {
				return true
			}
		}
	}
	return false
}

// readBy returns the pipe that n reads. One that only its ancestors write counts
// just for a program's logger, which has no handler and ends with its input.
func (ps pipes) readBy(n *note) *pipe {
	p := ps[n]
	if p == nil || slices.ContainsFunc(p.writers, func(w *note) bool { return !n.isBelow(w) && !w.isBelow(n) }) {
		return p
	}
	if !slices.ContainsFunc(p.writers, func(w *note) bool { return w.lives() && w.isShell() }) && !n.has(func(d *note) bool { return d.handles(syscall.SIGTERM) }) {
		return p
	}
	return nil
}

// holdsUp is false for a reader that would use the wait to start more jobs.
func (p *pipe) holdsUp(reader *note) bool {
	loops := reader.isShell() && !slices.ContainsFunc(p.writers, func(w *note) bool { return !w.isIdler() })
	return !reader.service && reader.known().Kind != known.Spawner && !loops
}

// waitsForAncestor reports whether n reads a pipe that only a wrapper above it still writes.
func (ps pipes) waitsForAncestor(n *note) bool {
	p := ps.readBy(n)
	return p != nil && !n.due && slices.ContainsFunc(p.writers, (*note).lives) &&
		!slices.ContainsFunc(p.writers, func(w *note) bool { return w.lives() && !n.isBelow(w) })
}

// turnOfReader waits for the writers, and then gives the reader time to finish.
func (s *step) turnOfReader(reader *note, p *pipe) time.Duration {
	fed := false
	for _, writer := range p.writers {
		if !writer.lives() || writer.isBelow(reader) {
			continue
		}
		fed = true
		for n := writer; n != nil && !n.wanted && !reader.isBelow(n); n = n.parent {
			n.wanted = true
			s.wake(s.now + soon)
		}
	}
	if fed {
		return clock.Never
	}
	if p.drained == 0 {
		p.drained = max(s.order.HalfWay, s.now+readerGrace)
	}
	return p.drained
}

// feeder returns the sibling before n if that writes n's stdin, or may.
func (n *note) feeder() *note {
	above := n.above()
	if above == nil || above.children[0] == n {
		return nil
	}
	before := above.children[slices.Index(above.children, n)-1]
	stdin, isPipe, readable := n.details().Stdin(n.Process)
	if !readable {
		return before
	}
	files, readable := before.details().Files(before.Process)
	for _, file := range files {
		if isPipe && file.Link == stdin.Link && !file.Reads() {
			return before
		}
	}
	if isPipe && !readable {
		return before
	}
	return nil
}

// outputPipes returns the pipes through which n reads what its descendants print.
func outputPipes(n *note) (kept []Pipe) {
	if len(n.children) == 0 {
		return nil
	}
	reads := map[string]int{}
	files, _ := n.details().Files(n.Process)
	for _, file := range files {
		if file.FD != 0 && file.Reads() && strings.HasPrefix(file.Link, "pipe:") {
			reads[file.Link] = file.FD
		}
	}
	for d := range n.subtree() {
		if len(reads) == 0 || len(kept) >= maxKept {
			break
		}
		files, _ := d.details().Files(d.Process)
		for _, file := range files {
			if fd, read := reads[file.Link]; read && d != n && (file.FD == 1 || file.FD == 2) {
				kept = append(kept, Pipe{n.Process, fd})
				delete(reads, file.Link)
			}
		}
	}
	return kept
}
