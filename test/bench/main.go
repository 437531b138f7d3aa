// Command bench measures drainit beside the inits written in C, in one
// interleaved run, and prints Markdown. docs/performance.md has the method.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/drainit/drainit/test/rig"
)

// contender is an init, and the command that runs a service under it.
type contender struct {
	name, path string
}

func (c contender) isDrainit() bool { return c.name == "drainit" }

// measure is one row of the table.
type measure struct {
	key, title, format string
	rounds             int
	together           bool // the inits are measured at the same time
	take               func(contender) float64
	target             string
	met                func(drainit, tini float64) bool
}

func atMost(limit float64) func(float64, float64) bool {
	return func(drainit, _ float64) bool { return drainit <= limit }
}

func timesTini(factor float64) func(float64, float64) bool {
	return func(drainit, tini float64) bool { return drainit <= factor*tini }
}

var measures = []measure{
	{"size", "Binary, bytes", "%.0f", 1, false, size, "at most 3,500,000", atMost(3_500_000)},
	{"memory", "Private memory, KiB", "%.0f", 1, false, memory, "at most 1,024", atMost(1024)},
	{"memory", "Its growth from 5,000 to 50,000 probes, KiB", "%.0f", 1, false, growth, "flat", atMost(16)},
	{"start", "Start to exit of /bin/true, ms", "%.2f", 500, false, startToExit, "at most 2 × tini", timesTini(2)},
	{"latency", "Median signal latency, µs", "%.0f", 9, false, latency, "at most 1.5 × tini", timesTini(1.5)},
	{"orphans", "CPU to reap 20,000 orphans, ms", "%.0f", 3, false, reapOrphans, "at most 1 × tini", timesTini(1)},
	{"idle", "Idle wake-ups in 130 s", "%.0f", 1, true, idleWakeUps, "at most 5", atMost(5)},
	{"stop", "CPU to stop 1,000 processes, against 100", "%.1f ×", 7, false, stopScaling, "at most 12 ×", atMost(12)},
}

func main() {
	only := flag.String("only", "", "comma-separated rows: size, memory, start, latency, orphans, idle, stop, trees")
	flag.Parse()
	os.Exit(rig.Isolate(func() int {
		contenders := []contender{{"drainit", rig.Drainit()}}
		for _, name := range []string{"tini", "dumb-init", "catatonit"} {
			path, err := exec.LookPath(name)
			must(err)
			contenders = append(contenders, contender{name, path})
		}
		wanted := func(key string) bool { return *only == "" || slices.Contains(strings.Split(*only, ","), key) }
		missed := 0
		heading("Measure", contenders, "Target")
		for _, m := range measures {
			if wanted(m.key) && !m.report(contenders) {
				missed = 1
			}
		}
		if wanted("trees") {
			fmt.Println()
			compareTrees(contenders)
		}
		return missed
	}))
}

func heading(first string, contenders []contender, last ...string) {
	cells := []string{first}
	for _, c := range contenders {
		cells = append(cells, c.name)
	}
	row(append(cells, last...))
	fmt.Println("|" + strings.Repeat("---|", len(cells)+len(last)))
}

func row(cells []string) { fmt.Println("| " + strings.Join(cells, " | ") + " |") }

// report prints the median of each init's rounds, which take turns so that a
// change in the machine's load falls on all alike.
func (m measure) report(contenders []contender) bool {
	samples := make([][]float64, len(contenders))
	for range m.rounds {
		each(contenders, m.together, func(i int, c contender) { samples[i] = append(samples[i], m.take(c)) })
	}
	cells := []string{m.title}
	for _, s := range samples {
		cell := "–"
		if median(s) != notMeasured {
			cell = fmt.Sprintf(m.format, median(s))
		}
		cells = append(cells, cell)
	}
	met := m.met(median(samples[0]), median(samples[1]))
	row(append(cells, m.target+map[bool]string{true: ": met", false: ": MISSED"}[met]))
	return met
}

func median(samples []float64) float64 { return slices.Sorted(slices.Values(samples))[len(samples)/2] }

func must(errs ...error) {
	if err := errors.Join(errs...); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(2)
	}
}
