package forward

import (
	"fmt"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/drainit/drainit/internal/boot"
	"github.com/drainit/drainit/internal/sigset"
)

// Forwardable is every signal that can be caught and is not about drainit's own
// children, terminal or threads.
var Forwardable = ^sigset.Of(syscall.SIGKILL, syscall.SIGSTOP, syscall.SIGCHLD, syscall.SIGTTIN, syscall.SIGTTOU, 32, 33)

// Interrupts are the signals that end a subcommand.
var Interrupts = sigset.Of(syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGQUIT)

// Rewrites maps a signal to the one that is forwarded in its place. Zero drops it.
type Rewrites map[syscall.Signal]syscall.Signal

// Apply returns the signal to forward for sig, and whether a rule chose it.
func (r Rewrites) Apply(sig syscall.Signal) (to syscall.Signal, rewritten bool) {
	if to, rewritten = r[sig]; rewritten {
		return to, true
	}
	return sig, false
}

// Receiver delivers the signals sent to this process, in order of arrival.
type Receiver struct {
	fd      int
	onChild boot.Action // the handler, kept while SIGCHLD is muted
	muted   bool
}

// Receive starts catching SIGCHLD and every forwardable signal.
func Receive() (*Receiver, error) {
	var pipe [2]int
	if err := unix.Pipe2(pipe[:], unix.O_CLOEXEC|unix.O_NONBLOCK); err != nil {
		return nil, fmt.Errorf("cannot create a pipe for signals: %w", err)
	}
	boot.Catch(Forwardable|sigset.Of(syscall.SIGCHLD), pipe[1])
	// Once the service has the terminal, drainit is a background job, and the
	// kernel would stop it for writing a log line or taking the terminal back.
	boot.SetAction(syscall.SIGTTOU, &boot.Ignore)
	boot.SetAction(syscall.SIGTTIN, &boot.Ignore)
	return &Receiver{fd: pipe[0]}, nil
}

// Descriptor is readable when a signal has arrived.
func (r *Receiver) Descriptor() int { return r.fd }

// Drain passes the signals that have arrived to handle.
func (r *Receiver) Drain(handle func(syscall.Signal)) {
	// The number of reads is bounded so that a flood cannot keep the loop here.
	// It covers a full pipe.
	var buf [1024]byte
	for range 64 {
		n, _ := unix.Read(r.fd, buf[:])
		for _, sig := range buf[:max(n, 0)] {
			if sig != 0 {
				handle(syscall.Signal(sig))
			}
		}
		if n < len(buf) {
			break
		}
	}
	for sig := syscall.Signal(1); sig <= sigset.Max; sig++ {
		for range boot.TakeOverflow(sig) {
			handle(sig)
		}
	}
}

// Muted reports whether SIGCHLD is off.
func (r *Receiver) Muted() bool { return r.muted }

// MuteChildren turns SIGCHLD off or back on. It uses the default action, which
// discards the signal. SIG_IGN would discard the exit statuses too.
func (r *Receiver) MuteChildren(mute bool) {
	switch {
	case mute && !r.muted:
		r.onChild = boot.SetAction(syscall.SIGCHLD, &boot.Default)
	case !mute && r.muted:
		boot.SetAction(syscall.SIGCHLD, &r.onChild)
	}
	r.muted = mute
}

// Suspend stops this process with a job-control signal and returns when it is
// continued. It returns at once where nothing could continue it: the kernel
// discards the signal for PID 1 and for a group with no shell above it.
func Suspend(sig syscall.Signal) {
	previous := boot.SetAction(sig, &boot.Default)
	_ = unix.Tgkill(unix.Getpid(), unix.Gettid(), sig)
	boot.SetAction(sig, &previous)
}
