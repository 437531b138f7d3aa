// Package process describes processes, and reads none: that is left to procfs.
package process

import (
	"slices"
	"syscall"

	"github.com/drainit/drainit/internal/sigset"
)

// ID tells a process from a later one with the same PID.
type ID struct {
	PID   int
	Start uint64
}

// State is the kernel's letter for what a process is doing.
type State byte

// The states that matter to a stop.
const (
	Running         State = 'R'
	Stopped         State = 'T'
	Uninterruptible State = 'D'
	Zombie          State = 'Z'
)

// Image is what an exec changes about a process.
type Image struct {
	Name   string
	Forked bool   // it still runs its parent's program
	Stack  uint64 // a random address, or zero without the right to trace the process
}

// Same reports whether nothing shows an exec between the two.
func (a Image) Same(b Image) bool {
	return a.Name == b.Name && a.Forked == b.Forked && (a.Stack == b.Stack || a.Stack == 0 || b.Stack == 0)
}

// Process is one process at one moment.
type Process struct {
	ID
	Image
	Parent, Group, Session int
	State                  State
	// Masks is whether the next three are known. Older gVisor shows none.
	Masks                    bool
	Caught, Ignored, Blocked sigset.Set
	// Newborn means forked, awake and short of its first tick of CPU time. Its
	// handlers are copies of its parent's, which it may be about to reset.
	Newborn bool

	// The rest is set by procfs.Descendants only.

	Top     bool  // no ancestor of it is a descendant: it is drainit's child or stands for one
	Shell   bool  // a shell that has children
	Piped   bool  // its standard input is a pipe that was made inside the service
	Writers []int // the processes that hold that pipe open for writing
}

// Handles reports whether p can act on sig. A blocked signal counts, because
// that is how signalfd and sigwait receive one.
func (p Process) Handles(sig syscall.Signal) bool { return (p.Caught | p.Blocked).Has(sig) }

var shells = []string{"sh", "bash", "dash", "ash", "zsh", "ksh", "ksh93", "mksh", "hush", "yash"}

// IsShell reports whether program is the name of a POSIX shell.
func IsShell(program string) bool { return slices.Contains(shells, program) }
