package procfs

import (
	"errors"
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
)

// Names returns the names in a directory, unsorted.
func Names(dir string) ([]string, error) {
	fd, err := unix.Open(dir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	var names []string
	var buf [2048]byte
	for {
		n, err := unix.ReadDirent(fd, buf[:])
		if n <= 0 {
			return names, err
		}
		_, _, names = unix.ParseDirent(buf[:n], -1, names)
	}
}

// Numbers returns the numeric names in a directory of /proc.
func Numbers(dir string) ([]int, error) {
	names, err := Names(dir)
	numbers := make([]int, 0, len(names))
	for _, name := range names {
		if name[0] <= '9' {
			number, _ := strconv.Atoi(name)
			numbers = append(numbers, number)
		}
	}
	return numbers, err
}

// Tree returns the live processes for which root is true and their descendants,
// each after its parent. It follows parent PIDs, because not every kernel has
// /proc/PID/task/TID/children.
func Tree(root func(Process) bool) ([]Process, error) {
	pids, err := Numbers("/proc")
	if err != nil {
		return nil, err
	}
	all := make([]Process, 0, len(pids))
	children := map[int][]int{} // indexes into all, by parent PID
	isRoot := map[int]bool{}
	for _, pid := range pids {
		p, err := Read(pid)
		if errors.Is(err, unix.EMFILE) || errors.Is(err, unix.ENFILE) || errors.Is(err, unix.ENOMEM) {
			return nil, err
		}
		if err == nil && p.State != Zombie {
			children[p.Parent] = append(children[p.Parent], len(all))
			all = append(all, p)
			if root(p) {
				isRoot[pid] = true
			}
		}
	}
	tree := make([]Process, 0, len(isRoot))
	for i, p := range all {
		if isRoot[p.PID] && !isRoot[p.Parent] {
			all[i].Top = true
			tree = append(tree, all[i])
		}
	}
	for i := 0; i < len(tree); i++ {
		for _, child := range children[tree[i].PID] {
			if !all[child].Top {
				tree = append(tree, all[child])
			}
		}
	}
	return tree, nil
}

// Descendants is Tree with the details that choosing whom to signal needs.
// A pipe named in inputs came from outside the service, and does not count as one.
func Descendants(root func(Process) bool, inputs []string) ([]Process, error) {
	tree, err := Tree(root)
	parents := map[int]bool{}
	for _, p := range tree {
		parents[p.Parent] = true
	}
	shell := map[int]bool{}
	readers := map[string][]*Process{}
	for i := range tree {
		p := &tree[i]
		if parents[p.PID] && IsShell(Program(p.PID)) {
			p.Shell, shell[p.PID] = true, true
		}
		if !p.Top && !shell[p.Parent] {
			continue // it cannot be signalled yet
		}
		if pipe := PipeName(p.PID, 0); pipe != "" && !slices.Contains(inputs, pipe) {
			p.Piped = true
			readers[pipe] = append(readers[pipe], p)
		}
	}
	if len(readers) > 0 {
		for _, p := range tree {
			noteWriter(p.PID, readers)
		}
	}
	return tree, err
}

// PipeName returns a name for the pipe or FIFO that pid has open as fd, or "".
func PipeName(pid, fd int) string {
	link := Path(pid, "fd/"+strconv.Itoa(fd))
	var info unix.Stat_t
	if unix.Stat(link, &info) != nil || info.Mode&unix.S_IFMT != unix.S_IFIFO {
		return ""
	}
	name, _ := os.Readlink(link)
	return name
}

func noteWriter(pid int, readers map[string][]*Process) {
	fds, _ := Numbers(Path(pid, "fd"))
	for _, fd := range fds {
		link := Path(pid, "fd/"+strconv.Itoa(fd))
		name, _ := os.Readlink(link)
		// The link's own mode shows how the descriptor was opened.
		var info unix.Stat_t
		if len(readers[name]) > 0 && fd != 0 && unix.Lstat(link, &info) == nil && info.Mode&unix.S_IWUSR != 0 {
			for _, reader := range readers[name] {
				reader.Writers = append(reader.Writers, pid)
			}
		}
	}
}

// Descends follows parents from pid and reports whether it passes a process for
// which root is true. It fails if pid itself is gone.
func Descends(pid int, root func(Process) bool) (bool, error) {
	for at := pid; at > 0; {
		p, err := Read(at)
		switch {
		case err != nil && at == pid:
			return false, err
		case err != nil:
			return descendsAfterExit(pid, at, root)
		case root(p):
			return true, nil
		}
		at = p.Parent
	}
	return false, nil
}

// descendsAfterExit starts again if an ancestor has just exited, since its
// children have a new parent by now. One that is only hidden ends the search.
func descendsAfterExit(pid, ancestor int, root func(Process) bool) (bool, error) {
	if errors.Is(unix.Kill(ancestor, 0), unix.ESRCH) {
		return Descends(pid, root)
	}
	return false, nil
}
