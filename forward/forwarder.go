package forward

import (
	"errors"
	"path"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/drainit/drainit/forward/known"
	"github.com/drainit/drainit/internal/process"
	"github.com/drainit/drainit/internal/procfs"
	"github.com/drainit/drainit/internal/terminal"
	"github.com/drainit/drainit/supervisor/lifecycle"
)

// Forwarder passes on the signals that are no stop request, and plays the
// service's part in job control.
type Forwarder struct {
	view     *View
	stopper  *Stopper
	terminal *terminal.Terminal
	observer Observer
	options  Options
	count    int64
}

// Options are the settings that decide who is signalled.
type Options struct {
	Command string // the service's, as typed
	Group   bool
	// ReadsTerminal keeps the foreground with drainit, which relays the service's input.
	ReadsTerminal bool
}

// NewForwarder returns a forwarder to the processes of the stopper's view.
func NewForwarder(stopper *Stopper) *Forwarder {
	return &Forwarder{view: stopper.view, stopper: stopper, terminal: stopper.terminal, observer: stopper.observer, options: stopper.options}
}

// Count returns how many signals have been forwarded.
func (f *Forwarder) Count() int64 { return f.count }

// Classify returns the event for a signal that has arrived.
func (f *Forwarder) Classify(sig syscall.Signal) lifecycle.Signal {
	event := lifecycle.Signal{Signal: sig}
	switch service := f.view.Service(); {
	case !known.GracefulSignals.Has(sig) || f.stopper.sweep != nil:
	case service == 0 || f.view.blind() || f.view.name != path.Base(f.options.Command):
		event.Graceful = known.Graceful(path.Base(f.options.Command)) == sig
	case process.IsShell(procfs.Program(service)) || known.Graceful(procfs.Program(service)) != 0:
		snapshot, _ := f.view.Look()
		event.Graceful = snapshot.IsGraceful(sig)
	}
	return event
}

// Forward sends a signal to the service.
func (f *Forwarder) Forward(order lifecycle.Forward) {
	sig, group := order.Signal, f.options.Group
	switch {
	case order.Chosen:
	case f.terminal.Exists() && sig == syscall.SIGCONT: // the shell's fg or bg
		f.lendTerminal()
		group = true
	case f.terminal.Exists() && sig == syscall.SIGTSTP:
		group = true
	case sig == syscall.SIGTSTP:
		// Cloud Run sends it before a migration, and it would freeze a service
		// that has no handler for it.
		group = false
		if p, _ := procfs.Read(f.view.Service()); f.view.blind() || f.view.Service() == 0 || !p.Handles(sig) {
			f.observer.Dropped(sig)
			return
		}
	}

	// Where adopted processes cannot be told apart, their group stands for them.
	unseen := len(f.view.service) == 0 && (f.view.blind() || !f.view.children.Adopts())
	if f.view.group != 0 && (group || unseen) {
		f.send(-f.view.group, sig)
	} else {
		for _, pid := range f.view.service {
			f.send(pid, sig)
		}
		for pid := range f.stopper.heirs {
			f.send(pid, sig)
		}
	}
	f.count++
	f.observer.Forwarded(sig)
}

func (f *Forwarder) send(pid int, sig syscall.Signal) {
	if errors.Is(Send(pid, sig), unix.EPERM) {
		f.observer.Denied(process.Process{ID: process.ID{PID: pid}}, sig)
	}
}

// lendTerminal gives the service the foreground if drainit has it.
func (f *Forwarder) lendTerminal() bool {
	return !f.options.ReadsTerminal && f.terminal.Lend(f.view.group)
}

// ChildStopped passes job control up to the shell that started drainit.
func (f *Forwarder) ChildStopped(pid int, by syscall.Signal) {
	if pid != f.view.group || !f.terminal.Exists() || by == syscall.SIGSTOP {
		return
	}
	// A shell's fg of a running job moves the foreground and sends nothing, so
	// the service's first use of the terminal is the first sign of it.
	if by == syscall.SIGTSTP || !f.lendTerminal() {
		f.terminal.Reclaim()
		suspend(by)
		if !f.lendTerminal() && by != syscall.SIGTSTP {
			return // it would only stop again
		}
	}
	f.send(-f.view.group, syscall.SIGCONT)
}
