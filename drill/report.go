package drill

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"time"
)

// event is one line of a timeline.
type event struct {
	at   time.Duration
	At   int64  `json:"at_ms"` // since the stop request
	Kind string `json:"kind"`
	Text string `json:"text"`
}

// outcome is the result of one run.
type outcome struct {
	Number    int       `json:"run"`
	Passed    bool      `json:"passed"`
	StopAfter int64     `json:"stop_after_ms"`
	Used      int64     `json:"used_ms"`
	ExitCode  int       `json:"exit_code"`
	Findings  []finding `json:"findings"`
	Timeline  []event   `json:"timeline"`
}

// report is the result of the drill.
type report struct {
	Passed   bool       `json:"passed"`
	Seed     int        `json:"seed"`
	Window   int64      `json:"window_ms"`
	Longest  int64      `json:"max_used_ms"`
	Failures int        `json:"failed_runs"`
	Findings []finding  `json:"findings"` // the first of each kind
	Runs     []*outcome `json:"runs"`

	telling *outcome // the first run that failed, or else the slowest
}

func (r *report) add(o *outcome) {
	if r.Passed && (!o.Passed || o.Used >= r.Longest) {
		r.telling = o
	}
	if r.Runs, r.Longest = append(r.Runs, o), max(r.Longest, o.Used); !o.Passed {
		r.Passed = false
		r.Failures++
	}
	for _, f := range o.Findings {
		if !slices.ContainsFunc(r.Findings, func(known finding) bool { return known.Code == f.Code }) {
			r.Findings = append(r.Findings, f)
		}
	}
}

// progress reports on a drill of several runs. With --json, stdout is for the JSON alone.
func (d *drill) progress(format string, args ...any) {
	if d.Runs > 1 && d.JSON {
		_, _ = fmt.Fprintf(os.Stderr, format, args...)
	} else if d.Runs > 1 {
		fmt.Printf(format, args...)
	}
}

func verdict(passed bool) string {
	if passed {
		return "PASS"
	}
	return "FAIL"
}

func seconds(ms int64) float64 { return float64(ms) / 1000 }

func (d *drill) printReport(r *report) {
	if d.JSON {
		_ = json.NewEncoder(os.Stdout).Encode(r)
		return
	}
	d.progress("\nRun %d:\n", r.telling.Number)
	for _, e := range r.telling.Timeline {
		mark := ""
		switch e.Kind {
		case "output":
			mark = "| "
		case "expected", "forbidden":
			mark, e.Text = "| ", e.Text+"   <- "+e.Kind
		}
		fmt.Printf("%+9.3fs  %s%s\n", seconds(e.At), mark, e.Text)
	}
	for _, f := range r.Findings {
		fmt.Printf("\n%s: %s\n  fix: %s\n", f.Code, f.Message, f.Fix)
	}
	fmt.Printf("\n%s: %d of %d runs passed", verdict(r.Passed), d.Runs-r.Failures, d.Runs)
	if !d.Kill {
		fmt.Printf("; the longest stop used %.2fs of the %s window (%d%%)", seconds(r.Longest), d.Window, 100*r.Longest/r.Window)
	}
	if !r.Passed && d.Runs > 1 {
		fmt.Printf("; repeat with --seed %d", d.Seed)
	}
	fmt.Println()
}
