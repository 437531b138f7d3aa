package supervisor

import (
	"errors"
	"os"
	"path"
	"slices"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/drainit/drainit/forward"
	"github.com/drainit/drainit/internal/boot"
	"github.com/drainit/drainit/internal/environ"
	"github.com/drainit/drainit/internal/holds"
	"github.com/drainit/drainit/internal/logging"
	"github.com/drainit/drainit/internal/poll"
	"github.com/drainit/drainit/internal/procfs"
	"github.com/drainit/drainit/internal/program"
	"github.com/drainit/drainit/reaper"
	"github.com/drainit/drainit/supervisor/lifecycle"
)

const (
	// stormInterval is how often children are reaped while they keep exiting.
	// A wake-up for each SIGCHLD would cost several times the CPU.
	stormInterval = 20 * time.Millisecond
	// helperWake is how long after drainit kills a helper an orphan's SIGKILL is
	// put down to that, and not to the service.
	helperWake = time.Second
)

// children is what the supervisor knows of its child processes. A PID leaves
// service, heirs and helpers when it is reaped, so none of them can be stale.
type children struct {
	service []int        // the service, what a daemon left, or the running pre-start hook
	heirs   map[int]bool // adopted processes that have had the stop signal
	helpers map[int]bool // checks and stop hooks, which the sweep leaves alone
	group   int          // the service's process group, while it has members
	name    string       // of the service
	ended   reaper.Status

	following  bool // the service lives on in what it left
	lastOrphan reaper.Status

	parent        int
	collectTimer  *poll.Timer
	stormUntil    time.Duration
	helperWakeEnd time.Duration
	reaped        int64
}

func (s *supervisor) initChildren() {
	s.heirs, s.helpers, s.parent = map[int]bool{}, map[int]bool{}, os.Getppid()
	s.collectTimer = s.loop.NewTimer(s.collect)
	s.reaper.Orphaned, s.reaper.Stopped = s.orphanExited, s.childStopped
	if !s.reaper.Adopts() {
		s.log.Debug(logging.Fallback, "cannot become a subreaper: orphans are followed by their process group")
	}
}

func (s *supervisor) collect() {
	if !s.following {
		s.lastOrphan = reaper.Status{}
	}
	boot.SetRoute(boot.Route{}) // its target may be about to be reaped
	reaped, more := s.reaper.Collect()
	now, muted := s.now(), s.signals.Muted()
	storm := reaped > 0 && (muted || now < s.stormUntil)
	if reaped > 0 {
		s.stormUntil = now + stormInterval
	}
	s.signals.MuteChildren(storm)
	switch {
	case more, muted && !storm: // an exit just before the unmuting sent no signal
		s.collectTimer.At(0)
	case storm:
		s.collectTimer.At(s.stormUntil)
	}
}

// settle reports the end of the last descendant, which no single event marks.
func (s *supervisor) settle() {
	if s.group != 0 && !slices.Contains(s.service, s.group) && errors.Is(forward.Send(-s.group, 0), unix.ESRCH) {
		s.group = 0 // the number is free for reuse
	}
	stopping := s.state.Phase > lifecycle.Running && s.state.Phase < lifecycle.Finishing
	if !stopping && !s.following || len(s.service) > 0 || s.reaper.HasChildren() {
		return
	}
	if !s.reaper.Adopts() {
		if snapshot, err := s.snapshot(); err != nil || len(snapshot.Processes) > 0 {
			s.sweepTimer.NoLaterThan(s.now() + unadoptedInterval)
			return
		}
	}
	if s.following {
		s.following = false
		s.step(lifecycle.Event{Kind: lifecycle.Exited, Status: s.lastOrphan})
	}
	s.step(lifecycle.Event{Kind: lifecycle.Empty})
}

// startForeground starts the service or a pre-start hook: the process that
// signals and the terminal go to.
func (s *supervisor) startForeground(c reaper.Command, exited func(pid int, status reaper.Status)) error {
	if s.stdin == nil {
		c.Terminal = s.terminal.Offer()
	}
	var pid int
	pid, err := program.Start(s.reaper, c, func(status reaper.Status) { exited(pid, status) })
	if err == nil {
		s.service, s.group, s.name = []int{pid}, pid, path.Base(c.Args[0])
	}
	return err
}

func (s *supervisor) serviceExited(pid int, status reaper.Status) {
	if !slices.Contains(s.service, pid) { // one of a daemon's processes, after another has ended the service
		s.orphanExited(pid, status)
		return
	}
	s.service, s.ended, s.following = nil, status, false
	s.logExit(pid, status)
	sweeping := s.sweep != nil
	s.step(lifecycle.Event{Kind: lifecycle.Exited, Status: status, OK: true})
	if sweeping {
		s.sweepTimer.At(0)
	}
}

func (s *supervisor) orphanExited(pid int, status reaper.Status) {
	s.reaped++
	delete(s.heirs, pid)
	if s.config.LogOrphans {
		s.log.Warn(logging.OrphanReaped, "reaped the orphan "+strconv.Itoa(pid)+", which "+forward.DescribeExit(status),
			logging.Int("pid", pid), logging.Int("exit_code", status.Code()))
	}
	// Neither of these is the service's failure: drainit itself caused them.
	if status.Signal == syscall.SIGKILL && s.now() < s.helperWakeEnd || status.Exit == holds.Refused && s.holds != nil {
		status = reaper.Status{}
	}
	s.lastOrphan = status
	if s.sweep != nil {
		s.logExit(pid, status)
		s.sweepSoon()
		s.step(lifecycle.Event{Kind: lifecycle.OrphanExited, Status: status})
	}
}

// follow makes the service of what it left. Where that cannot be seen, settle
// takes the last child to exit for it.
func (s *supervisor) follow() {
	s.following = true
	snapshot, _ := s.snapshot()
	for _, p := range snapshot.Processes {
		if p.Parent == s.pid {
			s.service = append(s.service, p.PID)
			s.reaper.OnExit(p.PID, func(status reaper.Status) { s.serviceExited(p.PID, status) })
			s.log.Info(logging.DaemonFollowed, "following "+describe(p), processFields(p)...)
		}
	}
}

// startHelper starts a check or a stop hook, with nothing to read. An output
// of zero keeps drainit's stdout and stderr.
func (s *supervisor) startHelper(args []string, env environ.Env, output int, exited func(reaper.Status)) (pid int, err error) {
	null, err := unix.Open("/dev/null", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err == nil {
		defer unix.Close(null)
	}
	c := reaper.Command{Args: args, Env: env, Dir: s.dir, Stdio: [3]int{max(null, 0), output, output}, KeepOrphans: true}
	pid, err = program.Start(s.reaper, c, func(status reaper.Status) {
		delete(s.helpers, pid)
		s.helperWakeEnd = s.now() + helperWake
		exited(status)
	})
	if err == nil {
		s.helpers[pid] = true
	}
	return pid, err
}

func (s *supervisor) killHelper(pid int) {
	if s.helpers[pid] {
		s.helperWakeEnd = s.now() + helperWake
		forward.KillTree(pid)
	}
}

// owns reports whether the peer of a socket is one of the service's processes.
// The kernel gives the PID 0 to one outside this namespace.
func (s *supervisor) owns(pid int) bool {
	if pid <= 0 {
		return false
	}
	group, err := unix.Getpgid(pid)
	if err == nil && group == s.group && group != 0 {
		return true
	}
	if err == nil && procfs.Look() != procfs.Blind {
		if descends, err := procfs.Descends(pid, s.isRoot); err == nil {
			return descends
		}
	}
	// It has exited already, or there is no /proc to trace it in. Below PID 1
	// nothing else is in the namespace but what an operator has started there.
	return s.pid == 1
}
