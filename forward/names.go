// Package forward receives and sends signals. It is the only package that sends any.
package forward

import (
	"strconv"
	"syscall"

	"github.com/drainit/drainit/internal/exit"
	"github.com/drainit/drainit/internal/signame"
)

// Name returns a signal's name without "SIG".
func Name(sig syscall.Signal) string { return signame.Name(sig) }

// DescribeExit returns how a process ended, in words.
func DescribeExit(status exit.Status) string {
	if status.Signal != 0 {
		return "was ended by SIG" + Name(status.Signal)
	}
	return "exited with code " + strconv.Itoa(status.Exit)
}
