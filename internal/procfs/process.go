// Package procfs reads processes from /proc.
package procfs

import (
	"bytes"
	"path"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/drainit/drainit/internal/sigset"
)

// ID tells a process from a later one with the same PID.
type ID struct {
	PID   int
	Start uint64
}

// State is the kernel's letter for what a process is doing.
type State byte

// The states that matter to a stop.
const (
	Running         State = 'R'
	Stopped         State = 'T'
	Uninterruptible State = 'D'
	Zombie          State = 'Z'
)

// Image is what an exec changes about a process.
type Image struct {
	Name   string
	Forked bool   // it still runs its parent's program
	Stack  uint64 // a random address, or zero without the right to trace the process
}

// Same reports whether nothing shows an exec between the two.
func (a Image) Same(b Image) bool {
	return a.Name == b.Name && a.Forked == b.Forked && (a.Stack == b.Stack || a.Stack == 0 || b.Stack == 0)
}

// Process is one process at one moment.
type Process struct {
	ID
	Image
	Parent, Group, Session   int
	State                    State
	Caught, Ignored, Blocked sigset.Set
	// Newborn means forked, awake and short of its first tick of CPU time. Its
	// handlers are copies of its parent's, which it may be about to reset.
	Newborn bool

	// The rest is set by Descendants only.

	Top     bool  // no ancestor of it is a descendant: it is drainit's child or stands for one
	Shell   bool  // a shell that has children
	Piped   bool  // its standard input is a pipe that was made inside the service
	Writers []int // the processes that hold that pipe open for writing
}

// Handles reports whether p can act on sig. A blocked signal counts, because
// that is how signalfd and sigwait receive one.
func (p Process) Handles(sig syscall.Signal) bool { return (p.Caught | p.Blocked).Has(sig) }

// Self stands for this process, whatever its number in /proc.
const Self = 0

// Path names one of a process's files in /proc.
func Path(pid int, file string) string {
	if pid == Self {
		return "/proc/self/" + file
	}
	return "/proc/" + strconv.Itoa(pid) + "/" + file
}

// ReadFile returns the start of a small kernel file, in buf. Unlike os.ReadFile
// it does not wake the runtime's poller.
func ReadFile(name string, buf []byte) ([]byte, error) {
	fd, err := unix.Open(name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	n, err := unix.Read(fd, buf)
	return buf[:max(n, 0)], err
}

// Field returns the rest of the line of text that starts with name, trimmed.
func Field(text []byte, name string) string {
	for line := range bytes.Lines(text) {
		if rest, found := bytes.CutPrefix(line, []byte(name)); found {
			return string(bytes.TrimSpace(rest))
		}
	}
	return ""
}

// Read returns the process pid. Its masks cover signals 1 to 31.
func Read(pid int) (Process, error) {
	var buf [1024]byte
	stat, err := ReadFile(Path(pid, "stat"), buf[:])
	if err != nil {
		return Process{}, err
	}
	return parseStat(pid, stat)
}

// forkedFlag is the kernel's PF_FORKNOEXEC.
const forkedFlag = 0x40

func parseStat(pid int, stat []byte) (Process, error) {
	// The name is chosen by the process, and may hold spaces and brackets.
	open, end := bytes.IndexByte(stat, '('), bytes.LastIndexByte(stat, ')')
	if open < 0 || end < open || len(stat) < end+3 {
		return Process{}, unix.ESRCH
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
	p := Process{
		ID:     ID{PID: pid, Start: field[22]},
		Parent: int(field[4]), Group: int(field[5]), Session: int(field[6]),
		Image:   Image{Name: string(stat[open+1 : end]), Forked: field[9]&forkedFlag != 0, Stack: field[28]},
		State:   State(stat[end+2]),
		Blocked: sigset.Set(field[32]), Ignored: sigset.Set(field[33]), Caught: sigset.Set(field[34]),
	}
	p.Newborn = p.Forked && field[14]+field[15] == 0 && (p.State == Running || p.State == Uninterruptible)
	if p.State == 'X' {
		p.State = Zombie
	} else if p.State == Zombie && field[20] > 1 {
		p.State = 'S' // only its first thread has exited
	}
	return p, nil
}

// ReadAllMasks widens p's masks to the real-time signals, which stat leaves out.
func (p *Process) ReadAllMasks() {
	var buf [4096]byte
	status, _ := ReadFile(Path(p.PID, "status"), buf[:])
	mask := func(name string) sigset.Set {
		bits, _ := strconv.ParseUint(Field(status, name), 16, 64)
		return sigset.Set(bits)
	}
	p.Blocked |= mask("SigBlk:")
	p.Ignored |= mask("SigIgn:")
	p.Caught |= mask("SigCgt:")
}

// Alive reports whether the process is still there and has not exited.
func (id ID) Alive() bool {
	p, err := Read(id.PID)
	return err == nil && p.ID == id && p.State != Zombie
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

var shells = []string{"sh", "bash", "dash", "ash", "zsh", "ksh", "ksh93", "mksh", "hush", "yash"}

// IsShell reports whether program is the name of a POSIX shell.
func IsShell(program string) bool { return slices.Contains(shells, program) }
