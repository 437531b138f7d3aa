package procfs

import "time"

const fieldResidentLimit = 25

// NameAndAge returns zeros for a process that /proc does not show. A zombie has both.
func NameAndAge(pid int) (string, time.Duration) {
	p, err := readStat(pid)
	if err != nil {
		return "", 0
	}
	return p.Name, ageAt(uptime(), p.ID)
}

// ResidentLimit returns the soft limit on resident memory of any user's process,
// or zero. It reads stat, because older gVisor has no /proc/PID/limits.
func ResidentLimit(pid int) uint64 {
	var buf [1024]byte
	stat, _ := ReadFile(Path(pid, "stat"), buf[:])
	_, _, field := splitStat(stat)
	return field[fieldResidentLimit]
}
