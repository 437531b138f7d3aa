package lifecycle

import (
	"cmp"
	"slices"
	"syscall"

	"github.com/drainit/drainit/internal/exit"
	"github.com/drainit/drainit/internal/process"
	"github.com/drainit/drainit/internal/sigset"
)

// maxEndings is how many programs an outcome lists.
const maxEndings = 10

// Outcome is whether work was saved.
type Outcome int

// The outcomes, from best to worst.
const (
	Clean   Outcome = iota // it acted on the signal and ended well, or held no work
	Drained                // the signal ended a server that had no request in flight
	Unknown                // drainit cannot tell
	Cut                    // a request was in flight, or a worker died of the signal without acting on it
	Failed                 // it exited with a failure, or crashed
	Killed                 // by SIGKILL
)

// The names are public: see docs/logs.md.
func (o Outcome) String() string {
	return [...]string{"clean", "drained", "unknown", "cut", "failed", "killed"}[o]
}

// Role is what a process's end says about the work.
type Role int

// The roles.
const (
	Program     Role = iota + 1
	Subordinate      // a program's own child: only a SIGKILL counts
	Wrapper          // its failure counts, but it has no work to be cut
	Launcher         // the same, unless drainit ended a script below it
	Idler
)

// Ending is how one process ended.
type Ending struct {
	exit.Status
	PID          int
	Name, Parent string
	Role         Role

	Runtime       process.Runtime
	Handler       process.Handler // for its stop signal, when it had that or else when the stop began
	Listens       bool            // when the stop began
	Leftover      bool            // it was an orphan before the stop, as a daemon is
	ParentManages bool            // its parent is a known process manager

	Sent            sigset.Set // the stop signals that it had
	Unhandled       bool       // it had no handler for the last of them
	ParentHadSignal bool
	Script          bool // drainit ended it, so the rest of its script did not run
	Forced          bool // a server that was sent its abrupt signal for lack of time
	Unknown         bool // its parent collected it first, so Status says nothing
	Expected        bool // Status is only its way of saying that it was stopped
	ByDrainit       bool // its SIGKILL

	Outcome Outcome // set by the lifecycle
}

func (s State) judge(e Ending) Outcome {
	stopped := s.isStopCode(e)
	switch {
	case e.Role == Idler || e.Expected:
	case e.Signal == syscall.SIGKILL:
		return Killed
	case e.Role == Subordinate:
	case !e.Unknown && !stopped && !s.isSuccess(e.Code()):
		return Failed
	case e.Forced, e.Role == Program && !s.protected && (stopped && e.Signal != 0 || e.Unknown && e.Unhandled):
		return Cut
	}
	return Clean
}

// isStopCode reports whether e is what a process ends with, or a shell
// reports, when a signal of this stop kills it.
func (s State) isStopCode(e Ending) bool {
	sig := syscall.Signal(e.Code() - 128)
	return sig > 0 && sig <= sigset.Max && (sig == syscall.SIGTERM || sig == s.order.Signal || e.Sent.Has(sig) ||
		slices.ContainsFunc(s.config.Ladder, func(r Rung) bool { return r.Signal == sig }))
}

func (s State) isSuccess(code int) bool {
	return code == 0 || slices.Contains(s.config.SuccessCodes, code)
}

func (e Ending) wraps() bool { return e.Role == Wrapper || e.Role == Launcher }

// record keeps the worst endings, and of equals the first.
func (s *step) record(e Ending) {
	s.scripted = s.scripted || e.Script
	if e.Outcome = s.judge(e); e.Outcome == Clean && e.Role != Program {
		return
	}
	s.endings = append(slices.Clone(s.endings), e)
	slices.SortStableFunc(s.endings, func(a, b Ending) int {
		return cmp.Or(cmp.Compare(b.Outcome, a.Outcome), cmp.Compare(a.Role, b.Role))
	})
	s.endings = s.endings[:min(len(s.endings), maxEndings)]
}

// Endings returns how the programs ended, the worst first. A wrapper is among
// them only for a failure that no program explains.
func (s State) Endings() []Ending {
	explained := slices.ContainsFunc(s.endings, func(e Ending) bool { return !e.wraps() && e.Outcome >= Failed })
	return slices.DeleteFunc(slices.Clone(s.endings), func(e Ending) bool {
		return e.wraps() && explained || e.Role == Launcher && e.Outcome == Failed && s.scripted
	})
}

// Outcome returns the worst end of any program.
func (s State) Outcome() Outcome {
	endings := s.Endings()
	switch {
	case s.Killed:
		return Killed
	case s.Cause == NeverStarted:
		return Failed
	case len(endings) > 0:
		return endings[0].Outcome
	}
	return Clean
}

// EndedScript reports whether the exit code says that the rest of a script did not run.
func (s State) EndedScript() bool {
	return s.scripted && s.Cause != ServiceEnded && s.ExitCode() == s.scriptCode() && s.service.wraps()
}

func (s State) scriptCode() int {
	if s.order.Signal == syscall.SIGINT {
		return 128 + int(syscall.SIGINT)
	}
	return 128 + int(syscall.SIGTERM)
}

// ExitCode returns the code to exit with. It is final from Finishing on.
func (s State) ExitCode() int {
	var codes []int // the first that is no success is the answer
	switch s.Cause {
	case NeverStarted:
		return s.service.Code()
	case ServiceEnded:
		codes = []int{s.service.Code()}
	case Requested, Unhealthy, LowOnMemory:
		codes = s.codesOfAStop()
	}
	for _, code := range codes {
		if !s.isSuccess(code) {
			return code
		}
	}
	switch {
	case s.Cause == Unhealthy, s.Cause == LowOnMemory:
		return 1
	case s.Cause == Requested && s.config.FailIfInterrupted && s.order.FromImage:
		return s.scriptCode()
	case s.Cause == Requested && s.config.FailIfInterrupted:
		return 128 + int(s.Request)
	}
	return 0
}

func (s State) codesOfAStop() (codes []int) {
	if s.Killed {
		codes = append(codes, 128+int(syscall.SIGKILL))
	}
	if !s.Started {
		codes = append(codes, 128+int(s.Request))
	}
	for _, e := range s.Endings() {
		if e.Outcome >= Failed {
			codes = append(codes, e.Code())
		}
	}
	// A wrapper's code then tells only which signal drainit happened to end the script with.
	if s.scripted && (s.service.Role == Launcher || s.service.Role == Wrapper && s.isStopCode(s.service)) {
		return append(codes, s.scriptCode())
	}
	return append(codes, s.service.Code())
}
