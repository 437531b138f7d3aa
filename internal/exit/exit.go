// Package exit describes how a process ended.
package exit

import "syscall"

// Status is how a process ended: by a signal, or else with an exit code.
type Status struct {
	Signal syscall.Signal
	Exit   int
}

// Code returns the status as a shell reports it.
func (s Status) Code() int {
	if s.Signal != 0 {
		return 128 + int(s.Signal)
	}
	return s.Exit
}

// FromWait decodes the number that wait gives, which /proc and pidfds show too.
func FromWait(raw syscall.WaitStatus) Status {
	if raw.Signaled() {
		return Status{Signal: raw.Signal()}
	}
	return Status{Exit: raw.ExitStatus()}
}
