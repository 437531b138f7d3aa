package procfs

import (
	"bytes"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/drainit/drainit/internal/process"
	"github.com/drainit/drainit/internal/sigset"
)

// Read returns the process pid.
func Read(pid int) (process.Process, error) {
	p, err := readStat(pid)
	if err == nil {
		readStatus(&p)
	}
	return p, err
}

func readStat(pid int) (process.Process, error) {
	var buf [1024]byte
	stat, err := ReadFile(Path(pid, "stat"), buf[:])
	if err != nil {
		return process.Process{}, err
	}
	return parseStat(pid, stat)
}

// forkedFlag is the kernel's PF_FORKNOEXEC.
const forkedFlag = 0x40

func parseStat(pid int, stat []byte) (process.Process, error) {
	// The name is chosen by the process, and may hold spaces and brackets.
	open, end := bytes.IndexByte(stat, '('), bytes.LastIndexByte(stat, ')')
	if open < 0 || end < open || len(stat) < end+3 {
		return process.Process{}, unix.ESRCH
	}
	var field [35]uint64 // numbered as in proc(5)
	n := 3
	for _, c := range stat[end+2:] {
		if c == ' ' {
			if n++; n == len(field) {
				break
			}
		} else {
			field[n] = field[n]*10 + uint64(c-'0')
		}
	}
	p := process.Process{
		ID:     process.ID{PID: pid, Start: field[22]},
		Parent: int(field[4]), Group: int(field[5]), Session: int(field[6]),
		Image: process.Image{Name: string(stat[open+1 : end]), Forked: field[9]&forkedFlag != 0, Stack: field[28]},
		State: process.State(stat[end+2]),
	}
	p.Newborn = p.Forked && field[14]+field[15] == 0 && (p.State == process.Running || p.State == process.Uninterruptible)
	if p.State == 'X' {
		p.State = process.Zombie
	} else if p.State == process.Zombie && field[20] > 1 {
		p.State = 'S' // only its first thread has exited
	}
	return p, nil
}

func readStatus(p *process.Process) {
	var buf [4096]byte
	status, _ := readAll(Path(p.PID, "status"), buf[:0])
	parseStatus(p, status)
}

// parseStatus takes the masks from the one file that has them wherever they
// show. stat lacks the real-time signals, and newer gVisor fills it with zeros.
func parseStatus(p *process.Process, status []byte) {
	mask := func(name string) sigset.Set {
		bits, _ := strconv.ParseUint(Field(status, name), 16, 64)
		return sigset.Set(bits)
	}
	p.Masks = Field(status, "SigCgt:") != ""
	p.Blocked, p.Ignored, p.Caught = mask("SigBlk:"), mask("SigIgn:"), mask("SigCgt:")
}

// Alive reports whether the process is still there and has not exited.
func Alive(id process.ID) bool {
	p, err := readStat(id.PID)
	return err == nil && p.ID == id && p.State != process.Zombie
}

// LockLimit returns the soft limit on file locks of any user's process, or zero.
func LockLimit(pid int) uint64 {
	limits, _ := readAll(Path(pid, "limits"), nil)
	soft, _, _ := strings.Cut(Field(limits, "Max file locks"), " ")
	limit, _ := strconv.ParseUint(soft, 10, 64)
	return limit
}

// Program returns the base name of pid's first argument, without the rest of a
// title such as "nginx: master process". A script shows as its interpreter.
func Program(pid int) string {
	var buf [256]byte
	cmdline, _ := ReadFile(Path(pid, "cmdline"), buf[:])
	first, rest, _ := bytes.Cut(cmdline, []byte{0})
	first, _, _ = bytes.Cut(first, []byte(": "))
	name := strings.TrimPrefix(path.Base(string(first)), "-") // a login shell
	if name == "busybox" {
		applet, _, _ := bytes.Cut(rest, []byte{0})
		return string(applet)
	}
	return name
}
