// Package forward receives and sends signals. It is the only package that sends any.
package forward

import (
	"strconv"

	"github.com/drainit/drainit/internal/exit"
	"github.com/drainit/drainit/internal/signame"
)

// DescribeExit returns how a process ended, in words.
func DescribeExit(status exit.Status) string {
	if status.Signal != 0 {
		return "was ended by SIG" + signame.Name(status.Signal)
	}
	return "exited with code " + strconv.Itoa(status.Exit)
}
