package procfs

import (
	"time"

	"golang.org/x/sys/unix"
)

const fieldResidentLimit = 25

// NameAndAge returns zeros for a process that /proc does not show. A zombie has both.
func NameAndAge(pid int) (string, time.Duration) {
	p, err := readStat(pid)
	if err != nil {
		return "", 0
	}
	var uptime unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &uptime)
	return p.Name, time.Duration(uptime.Nano()) - time.Duration(p.Start)*tick
}

// ResidentLimit returns the soft limit on resident memory of any user's process,
// or zero. It reads stat, because older gVisor has no /proc/PID/limits.
func ResidentLimit(pid int) uint64 {
	var buf [1024]byte
	stat, _ := ReadFile(Path(pid, "stat"), buf[:])
	_, _, field := splitStat(stat)
	return field[fieldResidentLimit]
}
