// Package sigset is a set of signals in the kernel's own layout.
package sigset

import "syscall"

// Max is the highest signal number.
const Max syscall.Signal = 64

// Set holds signal n in bit n-1, as sigprocmask and /proc do.
type Set uint64

// Of returns the set of the given signals.
func Of(signals ...syscall.Signal) Set {
	var s Set
	for _, sig := range signals {
		s |= 1 << (sig - 1)
	}
	return s
}

// Has reports whether sig is in the set. It is safe between fork and exec.
//
//go:nosplit
//go:norace
func (s Set) Has(sig syscall.Signal) bool {
	return s>>uint(sig-1)&1 != 0
}
