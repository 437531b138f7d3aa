package lifecycle

import (
	"slices"
	"syscall"
)

func (e Ended) apply(s *step) {
	if s.Phase > Running && s.Phase < Killing && s.failure == 0 && s.isFailure(e.Code()) {
		s.failure = e.Code()
	}
}

// ExitCode returns the code to exit with. It is final from Finishing on.
func (s State) ExitCode() int {
	own := s.status.Code()
	var codes []int // the first that is no success is the answer
	switch s.Cause {
	case NeverStarted:
		return own
	case ServiceEnded:
		codes = []int{own}
	case Requested, Unhealthy, LowOnMemory:
		if s.Killed {
			codes = append(codes, 128+int(syscall.SIGKILL))
		}
		if !s.Started {
			own = 128 + int(s.Request)
		} else if s.isFailure(own) {
			codes = append(codes, own)
		}
		codes = append(codes, s.failure, own)
	}
	for _, code := range codes {
		if !s.isSuccess(code) {
			return code
		}
	}
	switch {
	case s.Cause == Unhealthy, s.Cause == LowOnMemory:
		return 1
	case s.Cause == Requested && s.config.FailIfInterrupted:
		return 128 + int(s.Request)
	}
	return 0
}

func (s State) isSuccess(code int) bool {
	return code == 0 || slices.Contains(s.config.SuccessCodes, code)
}

// isFailure leaves out what a process ends with, or a shell reports, when a
// signal of this stop kills it.
func (s State) isFailure(code int) bool {
	sig := syscall.Signal(code - 128)
	return !s.isSuccess(code) && sig != s.order.Signal && sig != syscall.SIGTERM &&
		!slices.ContainsFunc(s.config.Ladder, func(r Rung) bool { return r.Signal == sig })
}
