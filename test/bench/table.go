package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
)

// notMeasured marks what an init does not do.
const notMeasured = -1

// measure is one row of a table.
type measure struct {
	key, title string
	format     string // a whole number if empty
	rounds     int    // one if zero
	together   bool   // the inits are measured at the same time
	background bool   // it uses no CPU and load does not change it, so it runs beside the other rows
	take       func(contender) float64
	target     string // empty for a figure that is only reported
	met        func(drainit, tini float64) bool
}

// drainitOnly is for a measure of something that the other inits do not do.
func drainitOnly(take func(contender) float64) func(contender) float64 {
	return func(c contender) float64 {
		if !c.isDrainit() {
			return notMeasured
		}
		return take(c)
	}
}

func atMost(limit float64) func(float64, float64) bool {
	return func(drainit, _ float64) bool { return drainit <= limit }
}

func timesTini(factor float64) func(float64, float64) bool {
	return func(drainit, tini float64) bool { return drainit <= factor*tini }
}

// table prints the measures, and reports whether every target was met. The
// first two contenders are drainit and tini.
func table(contenders []contender, measures []measure) bool {
	results := make([]func() []float64, len(measures))
	for i, m := range measures {
		results[i] = sync.OnceValue(func() []float64 { return m.medians(contenders) })
		if m.background {
			go results[i]()
		}
	}
	heading("Measure", contenders, "Target")
	allMet := true
	for i, m := range measures {
		figures := results[i]()
		cells := []string{m.title}
		for _, figure := range figures {
			cells = append(cells, m.cell(figure))
		}
		target := m.target
		if m.met != nil && !m.met(figures[0], figures[1]) {
			target += ": **missed**"
			allMet = false
		}
		row(append(cells, target))
	}
	return allMet
}

// medians returns each init's median. The inits take turns, round by round, so
// that a change in the machine's load falls on all alike.
func (m measure) medians(contenders []contender) []float64 {
	samples := make([][]float64, len(contenders))
	for range max(m.rounds, 1) {
		each(contenders, m.together, func(i int, c contender) { samples[i] = append(samples[i], m.take(c)) })
	}
	figures := make([]float64, len(samples))
	for i, s := range samples {
		figures[i] = median(s)
	}
	return figures
}

func median(samples []float64) float64 { return slices.Sorted(slices.Values(samples))[len(samples)/2] }

// each calls do for every init, in turn or all at once.
func each(contenders []contender, together bool, do func(i int, c contender)) {
	var group sync.WaitGroup
	for i, c := range contenders {
		group.Go(func() { do(i, c) })
		if !together {
			group.Wait()
		}
	}
	group.Wait()
}

// cell formats a figure, with commas between its thousands.
func (m measure) cell(figure float64) string {
	if figure == notMeasured {
		return "–"
	}
	text := fmt.Sprintf(cmp.Or(m.format, "%.0f"), figure)
	digits := len(text) - len(strings.TrimLeft(text, "0123456789"))
	for at := digits - 3; at > 0; at -= 3 {
		text = text[:at] + "," + text[at:]
	}
	return text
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
