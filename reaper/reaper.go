// Package reaper starts children and collects them. It holds the only fork and
// the only wait, and is used from the loop alone, so a PID that it has not yet
// reported as exited cannot have been reused.
package reaper

import (
	"os"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/drainit/drainit/internal/boot"
	"github.com/drainit/drainit/internal/exit"
	"github.com/drainit/drainit/internal/poll"
	"github.com/drainit/drainit/internal/procfs"
)

const (
	// After stormSize exits within stormInterval, children are reaped at that
	// interval. A wake-up for each SIGCHLD would cost several times the CPU.
	stormSize     = 16
	stormInterval = 20 * time.Millisecond
	// collectLimit ends a round of reaping that a forking service would prolong for ever.
	collectLimit = 512
	anyChild     = -1
)

// Exit is the end of one child.
type Exit struct {
	exit.Status
	PID     int
	Name    string // of an adopted process, after Identify
	Role    Role
	Adopted bool
	Killed  bool // by drainit
	Failed  bool // to execute its command, so it never ran
}

// Reaper owns the children of this process.
type Reaper struct {
	loop    *poll.Loop
	reaped  func(Exit)
	stopped func(pid int, by syscall.Signal)
	adopts  bool

	started   map[int]*Child
	killed    map[int]bool
	searching int  // children that are not forked yet
	childless bool // as the last wait found, with no fork since
	identify  bool
	null      int // /dev/null, once it is open

	timer     *poll.Timer
	stormEnd  time.Duration
	stormSeen int
	onChild   boot.Action // the handler, kept while SIGCHLD is muted
	muted     bool
}

// New returns a reaper, and makes this process the parent of its descendants'
// orphans if the kernel allows. It calls reaped for every exit, and stopped
// when job control stops a child.
func New(loop *poll.Loop, reaped func(Exit), stopped func(pid int, by syscall.Signal)) *Reaper {
	r := &Reaper{
		loop: loop, reaped: reaped, stopped: stopped, started: map[int]*Child{}, killed: map[int]bool{},
		adopts: os.Getpid() == 1 || unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == nil,
	}
	r.timer = loop.NewTimer(r.Collect)
	r.Notice() // children can be inherited through an exec
	return r
}

// Adopts reports whether orphans become children of this process.
func (r *Reaper) Adopts() bool { return r.adopts }

// HasChildren reports whether any child is left, or is about to be forked.
func (r *Reaper) HasChildren() bool { return !r.childless || r.searching > 0 }

// Notice must be called for each SIGCHLD.
func (r *Reaper) Notice() { r.timer.At(0) }

// Identify makes each later Exit of an adopted process carry its role and name.
// That costs several system calls, which only a stop has any use for.
func (r *Reaper) Identify() { r.identify = true }

// NoteKilled records that drainit has sent SIGKILL to a descendant.
func (r *Reaper) NoteKilled(pid int) { r.killed[pid] = true }

// Collect reaps the children that have ended, without waiting.
func (r *Reaper) Collect() {
	reaped := 0
	for reaped < collectLimit && r.collectOne() {
		reaped++
	}
	now, wasMuted := r.loop.Now(), r.muted
	if now >= r.stormEnd {
		r.stormEnd, r.stormSeen = now+stormInterval, 0
	}
	r.stormSeen += reaped
	r.mute(r.stormSeen >= stormSize)
	switch {
	case reaped == collectLimit, wasMuted && !r.muted: // an exit just before the unmuting sent no signal
		r.timer.At(0)
	case r.muted:
		r.timer.At(r.stormEnd)
	}
}

func (r *Reaper) collectOne() bool {
	e := Exit{PID: anyChild, Adopted: true}
	if pid := r.peek(); pid > 0 {
		p, _ := procfs.Read(pid)
		e.PID, e.Name, e.Role = pid, p.Name, r.RoleOf(pid)
	} else if pid == 0 {
		return false
	}
	var raw syscall.WaitStatus
	// It never blocks, so the scheduler need not hear of it, and wake threads for nothing.
	pid, _, errno := unix.RawSyscall6(unix.SYS_WAIT4, uintptr(e.PID), uintptr(unsafe.Pointer(&raw)), unix.WNOHANG|unix.WUNTRACED|unix.WALL, 0, 0, 0)
	switch r.childless = errno == unix.ECHILD; {
	case errno != 0:
		return false
	case pid == 0:
		return e.PID != anyChild // the child that peek saw stopped has been continued
	case raw.Stopped():
		r.stopped(int(pid), raw.StopSignal())
		return true
	}
	e.PID, e.Status = int(pid), exit.FromWait(raw)
	e.Killed = r.killed[e.PID] && e.Signal == syscall.SIGKILL
	delete(r.killed, e.PID)
	if child := r.started[e.PID]; child != nil {
		child.ended(e)
	} else {
		r.reaped(e)
	}
	return true
}

// peek returns a child that has something to report and leaves it a zombie,
// which can still be asked who it was. It returns zero if there is none, and
// anyChild if it does not know: waitid may be denied.
func (r *Reaper) peek() int {
	var info struct {
		_   [3]int32
		_   [0]uintptr // the union is aligned for a pointer
		pid int32
		_   [128]byte
	}
	const options = unix.WEXITED | unix.WSTOPPED | unix.WNOHANG | unix.WNOWAIT | unix.WALL
	if !r.identify || unix.Waitid(unix.P_ALL, 0, (*unix.Siginfo)(unsafe.Pointer(&info)), options, nil) != nil {
		return anyChild
	}
	return int(info.pid)
}

// mute turns SIGCHLD off or back on. It uses the default action, which discards
// the signal. SIG_IGN would discard the exit statuses too.
func (r *Reaper) mute(mute bool) {
	switch {
	case mute && !r.muted:
		r.onChild = boot.SetAction(syscall.SIGCHLD, &boot.Default)
	case !mute && r.muted:
		boot.SetAction(syscall.SIGCHLD, &r.onChild)
	}
	r.muted = mute
}
