package plan

import (
	"maps"
	"slices"
	"syscall"
	"time"
)

// pipe is one that was some process's stdin, and had a writer, when the stop began.
type pipe struct {
	writers []*node
	fedAt   time.Duration // the first scan that showed no writer, or the last that showed one
	ended   bool
}

// pipes has the pipe that each reader waits for.
type pipes map[*node]*pipe

func findPipes(live []*node) pipes {
	found, byLink := pipes{}, map[string]*pipe{}
	if len(live) < 2 {
		return found
	}
	for _, n := range live {
		switch stdin, readable := n.details().Stdin(n.Process); {
		case stdin.IsPipe:
			if byLink[stdin.Link] == nil {
				byLink[stdin.Link] = &pipe{}
			}
			found[n] = byLink[stdin.Link]
		case !readable && !n.isIdler() && !n.isShell() && !n.handles(syscall.SIGTERM) && n.feeder() != nil:
			found[n] = &pipe{} // it may be a tee
		}
	}
	for _, n := range live {
		found.addWriter(n, byLink)
	}
	maps.DeleteFunc(found, func(n *node, p *pipe) bool {
		return !slices.ContainsFunc(p.writers, func(w *node) bool { return !w.isBelow(n) })
	})
	// A circle has no first. Each reader is judged by the whole, since to take one out would open the circle.
	whole := maps.Clone(found)
	maps.DeleteFunc(found, func(_ *node, p *pipe) bool { return whole.feeds(p, p, map[*pipe]bool{}) })
	return found
}

// addWriter adds n to the pipes that it writes. If its descriptors cannot be
// read, it may be writing to the sibling that started next.
func (ps pipes) addWriter(n *node, byLink map[string]*pipe) {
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

// input returns the pipe that n reads, or nil. One that only its ancestors write counts
// just for a program's logger, which has no handler and ends with its input.
func (n *node) input() *pipe {
	p := n.tree.pipes[n]
	if p == nil || slices.ContainsFunc(p.writers, func(w *node) bool { return !n.isBelow(w) && !w.isBelow(n) }) {
		return p
	}
	fedByAScript := slices.ContainsFunc(p.writers, func(w *node) bool { return w.lives() && w.isShell() })
	if !fedByAScript && !n.has(func(d *node) bool { return d.handles(syscall.SIGTERM) }) {
		return p
	}
	return nil
}

// isFed reports whether the pipe that n reads still has a writer, other than n's own descendants.
func (n *node) isFed() bool {
	return slices.ContainsFunc(n.tree.pipes[n].writers, func(w *node) bool { return w.lives() && !w.isBelow(n) })
}

// followsItsInput reports whether n is a reader that should outlast its writers.
// One that would use the time to start more jobs is not.
func (n *node) followsItsInput() bool {
	p := n.input()
	return p != nil && !n.service && !n.isSpawner() && (!n.isShell() || !all(p.writers, (*node).isIdler))
}

// waitsForItsScript reports whether n reads a pipe that only a wrapper above it still writes.
func (n *node) waitsForItsScript() bool {
	p := n.input()
	return p != nil && n.state == waiting && slices.ContainsFunc(p.writers, (*node).lives) &&
		all(p.writers, func(w *node) bool { return !w.lives() || n.isBelow(w) })
}
