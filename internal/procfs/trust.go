package procfs

import (
	"os"
	"strconv"
	"sync"
)

// Sight is how much /proc tells about this PID namespace.
type Sight int

// The functions of this package must not be believed when the sight is Blind.
const (
	// Blind means that /proc is missing, or numbers the processes of another namespace.
	Blind Sight = iota
	// Thin means that it shows processes but not their handlers, as in gVisor.
	Thin
	// Full means that it shows both.
	Full
)

// Look returns the sight. It reads /proc once.
var Look = sync.OnceValue(func() Sight {
	var buf [4096]byte
	status, err := ReadFile("/proc/self/status", buf[:])
	// NSpid lists this process's number in each namespace from that of /proc
	// down, so it settles what equal numbers in Pid alone would not.
	pids := Field(status, "NSpid:")
	if pids == "" {
		pids = Field(status, "Pid:")
	}
	switch {
	case err != nil || pids != strconv.Itoa(os.Getpid()):
		return Blind
	case Field(status, "SigCgt:") == "":
		return Thin
	}
	return Full
})
