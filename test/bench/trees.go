package main

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/drainit/drainit/test/rig"
	"github.com/drainit/drainit/test/trees"
)

// window is when a platform would send SIGKILL.
const window = 10 * time.Second

func compareTrees(contenders []contender) {
	heading("Tree case", contenders)
	cases := slices.Insert(slices.Clone(trees.Cases), 5, trees.NPM)
	totals := make([]int, len(contenders))
	for _, tree := range cases {
		cells := make([]string, len(contenders))
		for i, c := range contenders {
			if cells[i] = "**lost**"; drains(c, tree) {
				cells[i] = "drained"
				totals[i]++
			}
		}
		row(append([]string{strings.ReplaceAll(tree.Name, "|", `\|`)}, cells...))
	}
	cells := []string{"Drained"}
	for _, total := range totals {
		cells = append(cells, fmt.Sprintf("%d of %d", total, len(cases)))
	}
	row(cells)
}

func drains(c contender, tree trees.Case) bool {
	dir, err := os.MkdirTemp("", "drainit-bench-")
	must(err)
	defer os.RemoveAll(dir)
	for name, text := range tree.Files {
		must(os.WriteFile(filepath.Join(dir, name), []byte(text), 0o755))
	}
	r := start(c, rig.Spec{Dir: dir}, tree.Command...)
	defer r.end()
	output := r.await("worker ready")
	for !tree.Settled(r.Process.Pid) {
		time.Sleep(10 * time.Millisecond)
	}
	must(r.Process.Signal(syscall.SIGTERM))
	defer time.AfterFunc(window, func() { _ = r.Process.Kill() }).Stop()
	rest, err := io.ReadAll(r.out)
	must(err)
	return tree.Drained(dir, output+string(rest))
}
