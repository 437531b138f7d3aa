package supervisor

import (
	"errors"
	"os"
	"path"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/drainit/drainit/forward"
	"github.com/drainit/drainit/internal/boot"
	"github.com/drainit/drainit/internal/logging"
	"github.com/drainit/drainit/internal/procfs"
	"github.com/drainit/drainit/internal/sigset"
	"github.com/drainit/drainit/supervisor/lifecycle"
)

// takeSignals handles every signal that has arrived.
func (s *supervisor) takeSignals() {
	childChanged := false
	s.signals.Drain(func(sig syscall.Signal) {
		if sig == syscall.SIGCHLD {
			childChanged = true
		} else {
			s.step(lifecycle.Event{Kind: lifecycle.Signal, Signal: sig, OK: s.isGraceful(sig)})
		}
	})
	if childChanged {
		s.collectTimer.At(0)
	}
}

// isGraceful reports whether sig is the graceful stop signal of the service.
func (s *supervisor) isGraceful(sig syscall.Signal) bool {
	switch {
	case !forward.GracefulSignals.Has(sig) || s.state.Phase >= lifecycle.Stopping:
		return false
	case !s.state.Started || s.isBlind():
		return forward.Graceful(path.Base(s.config.Command[0])) == sig
	}
	for _, pid := range s.service {
		s.guardName(pid) // before the look, so that an exec after it is noticed
		if name := procfs.Program(pid); procfs.IsShell(name) || forward.Graceful(name) != 0 {
			s.route.Guarded = 0
			snapshot, _ := s.snapshot()
			return snapshot.IsGraceful(sig)
		}
	}
	return false
}

// guardName lets the servers' graceful signals take the route for as long as the
// service keeps its present name.
func (s *supervisor) guardName(pid int) {
	if s.route.Guard != 0 {
		boot.SetRoute(boot.Route{})
		_ = unix.Close(s.route.Guard)
	}
	s.route = boot.Route{}
	if fd, err := unix.Open(procfs.Path(pid, "comm"), unix.O_RDONLY|unix.O_CLOEXEC, 0); err == nil {
		if _, err := unix.Read(fd, s.route.Name[:]); err == nil {
			s.route.Guarded = forward.GracefulSignals
		}
		s.route.Guard = fd
	}
}

// updateRoute tells the handler which signals it may forward without the loop.
func (s *supervisor) updateRoute() {
	var route boot.Route
	if len(s.service) == 1 && !s.following && !s.log.Verbose() {
		passes := s.state.Passes() &^ sigset.Of(syscall.SIGTSTP, syscall.SIGCONT)
		route = s.route
		route.To, route.Signals, route.Guarded = s.service[0], passes&^forward.GracefulSignals, passes&route.Guarded
		if s.config.Group {
			route.To = -route.To
		}
	}
	boot.SetRoute(route)
}

func (s *supervisor) forward(order forward.Order) {
	sig, group := order.Signal, s.config.Group
	switch {
	case order.Chosen:
	case s.terminal.Exists() && sig == syscall.SIGCONT: // the shell's fg or bg
		s.lendTerminal()
		group = true
	case s.terminal.Exists() && sig == syscall.SIGTSTP:
		group = true
	case sig == syscall.SIGTSTP:
		// Cloud Run sends it before a migration, and it would freeze a service
		// that has no handler for it.
		if group = false; !s.serviceCatches(sig) {
			s.log.Debug(logging.SignalDropped, "dropped SIGTSTP: there is no terminal, and the service shows no handler for it", signalField(sig))
			return
		}
	}

	s.forwarded++
	// Where adopted processes cannot be told apart, their group stands for them.
	unseen := len(s.service) == 0 && (s.isBlind() || !s.reaper.Adopts())
	if s.group != 0 && (group || unseen) {
		s.send(-s.group, sig)
	} else {
		for _, pid := range s.service {
			s.send(pid, sig)
		}
		for pid := range s.heirs {
			s.send(pid, sig)
		}
	}
	if s.log.Verbose() {
		s.log.Debug(logging.SignalForwarded, "forwarded SIG"+forward.Name(sig), signalField(sig))
	}
}

func (s *supervisor) send(pid int, sig syscall.Signal) {
	if errors.Is(forward.Send(pid, sig), unix.EPERM) {
		s.logDenied(procfs.Process{ID: procfs.ID{PID: pid}}, sig)
	}
}

func (s *supervisor) serviceCatches(sig syscall.Signal) bool {
	for _, pid := range s.service {
		if p, err := procfs.Read(pid); err != nil || !p.Handles(sig) {
			return false
		}
	}
	return len(s.service) > 0 && procfs.Look() == procfs.Full
}

// lendTerminal gives the service the foreground if drainit has it. With
// --stop-stdin it stays with drainit, which does the reading.
func (s *supervisor) lendTerminal() bool {
	return s.stdin == nil && s.terminal.Lend(s.group)
}

// childStopped passes job control up to the shell that started drainit.
func (s *supervisor) childStopped(pid int, by syscall.Signal) {
	if pid != s.group || !s.terminal.Exists() || by == syscall.SIGSTOP {
		return
	}
	// A shell's fg of a running job moves the foreground and sends nothing, so
	// the service's first use of the terminal is the first sign of it.
	if by == syscall.SIGTSTP || !s.lendTerminal() {
		s.terminal.Reclaim()
		forward.Suspend(by)
		if !s.lendTerminal() && by != syscall.SIGTSTP {
			return // it would only stop again
		}
	}
	s.send(-s.group, syscall.SIGCONT)
}

// watchParent arms --parent-death-signal. A change of user disarms it.
func (s *supervisor) watchParent() {
	if sig := s.config.ParentDeath; sig != 0 {
		_ = unix.Prctl(unix.PR_SET_PDEATHSIG, uintptr(sig), 0, 0, 0)
		if os.Getppid() != s.parent { // it died before that
			s.parent = os.Getppid()
			if !forward.Forwardable.Has(sig) {
				_ = unix.Kill(s.pid, sig)
			}
			s.step(lifecycle.Event{Kind: lifecycle.Signal, Signal: sig})
		}
	}
}
