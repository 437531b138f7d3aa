package plan

import "github.com/drainit/drainit/internal/process"

// pipeGraph tells whether a pipe reader still has a writer to wait for.
type pipeGraph struct {
	processes map[int]process.Process
	notes     map[int]*note
}

func (w *Sweep) newPipeGraph(s Snapshot, notes map[int]*note) pipeGraph {
	g := pipeGraph{notes: notes}
	for _, p := range s.Processes {
		if len(p.Writers) > 0 {
			g.processes = make(map[int]process.Process, len(s.Processes))
			for _, p := range s.Processes {
				g.processes[p.PID] = p
			}
			break
		}
	}
	return g
}

// isFed reports whether reader has a writer that will end without it.
func (g pipeGraph) isFed(reader process.Process) bool {
	for _, writer := range reader.Writers {
		if !g.waitsOn(writer, reader.PID, map[int]bool{}) {
			return true
		}
	}
	return false
}

// waitsOn reports whether pid cannot be signalled before reader is: because it
// is the reader or below it, or reads from such a process in turn. To wait for
// that writer would be a deadlock.
func (g pipeGraph) waitsOn(pid, reader int, seen map[int]bool) bool {
	p, known := g.processes[pid]
	if pid == reader {
		return true
	}
	if !known || seen[pid] {
		return false
	}
	seen[pid] = true
	switch g.notes[pid].progress {
	case shielded:
		if !p.Top && g.waitsOn(p.Parent, reader, seen) {
			return true
		}
	case signalled, spared:
		return false
	case due:
	}
	for _, writer := range p.Writers {
		if g.waitsOn(writer, reader, seen) {
			return true
		}
	}
	return false
}
