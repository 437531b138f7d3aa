package plan

import (
	"cmp"
	"iter"
	"maps"
	"math/bits"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/drainit/drainit/forward/known"
	"github.com/drainit/drainit/internal/lifecycle"
	"github.com/drainit/drainit/internal/process"
)

// mainSlack is how long after its parent a command may start and still be the main one.
const mainSlack = time.Second

// tree is the processes of the last snapshot, with what is remembered of each.
type tree struct {
	options  Options
	snapshot Snapshot
	notes    map[int]*note
	live     []*note // each after its parent
	looks    int
}

// note is one process.
type note struct {
	process.Process
	tree *tree
	// parent is its last parent other than drainit, which may have gone. An
	// orphan is among the children of its nearest living ancestor.
	parent      *note
	children    []*note // oldest first
	first, last int     // the looks that showed it
	firstAge    time.Duration
	main        bool // it had run for most of its parent's life by then
	service     bool
	identity    *known.Identity // nil until it is needed, and after an exec
	loading     bool            // it was identified in the middle of an exec, which shows the new name and no arguments

	// The rest is for a stop.

	delivery
	command    bool             // it has been given a turn
	due        bool             // its turn has come
	aloneSince int              // the look at which it was first left alone
	hadHandler bool             // at some look, since a worker may have one only during a job
	jobs       map[string]*note // what a shell that is left alone has run, by command line
	background bool             // of a waiting shell
	wanted     bool             // a pipe's reader waits for it, or for a descendant
	waitsFor   Cause            // why it is not due

	held, frozen bool // wanted stopped, as a wrapper or during a watch
	stopped      bool // by drainit
	foundStopped bool // from before the stop. One that its parent stops later is left to that
	ending, told lifecycle.Ending
}

func newTree(options Options) *tree { return &tree{options: options, notes: map[int]*note{}} }

// link takes in a snapshot, and returns the processes that have no living ancestor in it.
func (t *tree) link(snapshot Snapshot) (tops []*note) {
	t.snapshot, t.live = snapshot, nil
	t.looks++
	for _, p := range snapshot.Processes {
		n := t.notes[p.PID]
		if n == nil || n.Start != p.Start && n.Start != 0 && p.Start != 0 {
			n = &note{tree: t, first: t.looks}
			t.notes[p.PID] = n
		}
		if n.Name != p.Name || n.Forked != p.Forked {
			n.identity, n.hadHandler = nil, false
		} else if n.loading {
			n.identity = nil
		}
		n.Process, n.last, n.children, n.held = p, t.looks, nil, false
		if n.service = slices.Contains(snapshot.Service, p.PID); !p.Top {
			n.parent = t.notes[p.Parent]
		}
		t.live = append(t.live, n)
	}
	for _, n := range slices.SortedFunc(slices.Values(t.live), byAge) {
		above := n.above()
		if n.first == t.looks { // the stop's own length must not change these
			n.firstAge, n.foundStopped = n.Age, t.looks == 1 && n.State == process.Stopped
			n.main = above == nil || n.Age > above.Age/2 || above.Age-n.Age < mainSlack
		}
		if above != nil {
			above.children = append(above.children, n)
		} else {
			tops = append(tops, n)
		}
	}
	// A scan of /proc can miss a process whose parent has just died, so notes outlast an absence.
	if len(t.notes) > 2*len(t.live)+1024 {
		maps.DeleteFunc(t.notes, func(_ int, n *note) bool { return n.last < t.looks-1 })
	}
	return tops
}

func byAge(a, b *note) int { return cmp.Or(cmp.Compare(a.Start, b.Start), cmp.Compare(a.PID, b.PID)) }

func (n *note) lives() bool { return n.last == n.tree.looks }

// above returns the nearest living ancestor, or nil.
func (n *note) above() *note {
	above := n.parent
	for above != nil && !above.lives() {
		above = above.parent
	}
	return above
}

// subtree yields n and then its descendants.
func (n *note) subtree() iter.Seq[*note] {
	return func(yield func(*note) bool) {
		for queue := []*note{n}; len(queue) > 0 && yield(queue[0]); {
			queue = append(queue[1:], queue[0].children...)
		}
	}
}

// has reports whether test holds for n or a descendant.
func (n *note) has(test func(*note) bool) bool {
	return test(n) || slices.ContainsFunc(n.children, func(c *note) bool { return c.has(test) })
}

func (n *note) isBelow(other *note) bool {
	return n.parent != nil && (n.parent == other || n.parent.isBelow(other))
}

func (n *note) details() process.Details { return n.tree.snapshot.Details }

func (n *note) known() *known.Identity {
	// Arguments are read after the snapshot, when a shell's new child may already be its command.
	if n.identity == nil && n.Forked && n.parent != nil && n.parent.Name == n.Name && n.parent.isShell() {
		n.identity = n.parent.identity
	}
	if n.identity == nil {
		args := n.details().Args(n.Process)
		identity := known.Identify(known.Seen{Name: n.Name, Executable: n.details().Executable(n.Process), Args: args}, n.tree.options.Launchers)
		n.identity, n.loading = &identity, slices.Equal(args, []string{""})
	}
	return n.identity
}

func (n *note) isShell() bool { return n.known().Kind == known.Shell }

func (n *note) isIdler() bool { return n.known().Kind == known.Idler }

// isLauncher leaves out a subshell, which has its parent's arguments and is doing something else.
func (n *note) isLauncher() bool {
	ownScript := n.isShell() && n.parent != nil && n.parent.known().OwnScript
	return n.known().Kind == known.Launcher || !n.Forked && (ownScript || n.known().RunsOneCommand())
}

// handles reports whether the process is known to act on sig.
func (n *note) handles(sig syscall.Signal) bool {
	if n.isShell() { // which blocks every signal around a fork
		return n.Caught.Has(sig)
	}
	// During sigwait, the awaited signals leave the blocked set.
	return n.Handles(sig) || n.Masks && !n.isIdler() && strings.Contains(n.details().WaitChannel(n.Process), "sigtimedwait")
}

// mayFeign reports whether n's handlers may be only its runtime's. Go's catches nearly every signal.
func (n *note) mayFeign() bool { return n.runtime() != "" && n.runtime() != process.Python }

func (n *note) runtime() process.Runtime {
	const most = 40
	if bits.OnesCount64(uint64(n.Caught)) >= most && !n.isShell() {
		return process.Go
	}
	return n.known().Runtime()
}

func (n *note) listens() bool { return len(n.details().Listeners(n.Process)) > 0 }

// isAsleep reports whether no thread has anything to do.
func (n *note) isAsleep() bool {
	return !slices.ContainsFunc(n.details().ThreadStates(n.Process), func(s process.State) bool {
		return s == process.Running || s == process.Uninterruptible
	})
}
