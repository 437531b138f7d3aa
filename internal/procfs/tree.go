package procfs

import (
	"errors"
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/drainit/drainit/internal/process"
)

// Tree returns the live processes for which root is true and their descendants,
// each after its parent. It follows parent PIDs, because not every kernel has
// /proc/PID/task/TID/children. Each of known stands for a process that /proc hides.
func Tree(root func(process.Process) bool, known ...process.Process) ([]process.Process, error) {
	pids, err := Numbers("/proc")
	if err != nil {
		return nil, err
	}
	all := make([]process.Process, 0, len(pids))
	shown := make(map[int]bool, len(pids))
	for _, pid := range pids {
		p, err := readStat(pid)
		if errors.Is(err, unix.EMFILE) || errors.Is(err, unix.ENFILE) || errors.Is(err, unix.ENOMEM) {
			return nil, err
		}
		if shown[pid] = err == nil; err == nil && p.State != process.Zombie {
			all = append(all, p)
		}
	}
	all = append(all, slices.DeleteFunc(known, func(p process.Process) bool { return shown[p.PID] })...)
	children := map[int][]int{} // indexes into all, by parent PID
	isRoot := map[int]bool{}
	for i, p := range all {
		children[p.Parent] = append(children[p.Parent], i)
		isRoot[p.PID] = root(p)
	}
	tree := make([]process.Process, 0, len(isRoot))
	for i, p := range all {
		if isRoot[p.PID] && !isRoot[p.Parent] {
			all[i].Top = true
			tree = append(tree, all[i])
		}
	}
	for i := 0; i < len(tree); i++ {
		readStatus(&tree[i])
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
func Descendants(root func(process.Process) bool, inputs []string, known []process.Process) ([]process.Process, error) {
	tree, err := Tree(root, known...)
	parents := map[int]bool{}
	for _, p := range tree {
		parents[p.Parent] = true
	}
	shell := map[int]bool{}
	readers := map[string][]*process.Process{}
	for i := range tree {
		p := &tree[i]
		if parents[p.PID] && process.IsShell(Program(p.PID)) {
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

func noteWriter(pid int, readers map[string][]*process.Process) {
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
