package plan

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/drainit/drainit/internal/clock"
	"github.com/drainit/drainit/internal/lifecycle"
)

var update = flag.Bool("update", false, "rewrite the right-hand sides of the transcripts")

// TestTranscripts replays testdata/*.txt. A blank line begins a stop. A line
// "+ PROCESS" adds to its tree, whose first process is the service. Any other is
// "TIME NEWS -> SIGNALS", where each piece of news is a request, a new process,
// or a label with what it does. A step follows the news, with those that it asks
// for within 20 ms. The timeout is 10 s, so the last call is at 5 s.
func TestTranscripts(t *testing.T) {
	files, _ := filepath.Glob("testdata/*.txt")
	if len(files) == 0 {
		t.Fatal("no transcripts")
	}
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		r := newReplay()
		lines := strings.Split(string(text), "\n")
		for i, line := range lines {
			switch input, _, _ := strings.Cut(line, "->"); {
			case line == "":
				r = newReplay()
			case line[0] == '#':
			case line[0] == '+':
				r.add(line[1:])
			default:
				if lines[i] = r.play(t, input); lines[i] != line && !*update {
					t.Errorf("%s:%d:\n got %s\nwant %s", file, i+1, lines[i], line)
				}
			}
		}
		if *update {
			if err := os.WriteFile(file, []byte(strings.Join(lines, "\n")), 0o644); err != nil {
				t.Fatal(err)
			}
		}
	}
}

type replay struct {
	world
	planner *Planner
	next    time.Duration
}

func newReplay() *replay { return &replay{planner: New(Options{}), next: clock.Never} }

func (r *replay) play(t *testing.T, input string) string {
	clock, news, _ := strings.Cut(strings.TrimSpace(input), " ")
	at, err := time.ParseDuration(clock)
	if news = strings.TrimSpace(news); err != nil {
		t.Fatalf("%q: %v", input, err)
	}
	var said []string
	for r.next < at { // the transcript must show all that happens
		if r.now, said = r.next, nil; len(r.step(&said)) > 0 {
			t.Fatalf("%q: passed over %s at %s", input, said, r.now)
		}
	}
	r.now = at
	for item := range strings.SplitSeq(news, ", ") {
		switch verb, rest, _ := strings.Cut(item, " "); verb {
		case "":
		case "request", "hook-request", "chosen":
			r.hook = verb == "hook-request"
			r.planner.Begin(lifecycle.Order{
				Signal: signal(cmp.Or(rest, "TERM")), Chosen: verb == "chosen", Grace: 10 * time.Second,
				HalfWay: 5 * time.Second, ThreeQuarters: 7500 * time.Millisecond, GraceThreeQuarters: 7500 * time.Millisecond,
			})
		case "+":
			r.add(rest)
		default:
			r.change(r.find(verb), rest)
		}
	}
	// A watch is left open, for the next line to say what the program did.
	for r.step(&said); r.next < at+20*time.Millisecond && !r.isWatching(); r.step(&said) {
		r.now = r.next
	}
	return strings.TrimSpace(fmt.Sprintf("%-6s %-38s -> %s", clock, news, strings.Join(said, ", ")))
}

func (r *replay) step(said *[]string) []string {
	plan := r.planner.Step(r.now, r.snapshot())
	r.next, *said = plan.Next, append(*said, r.apply(plan)...)
	return *said
}

func (r *replay) isWatching() bool {
	for _, n := range r.planner.live {
		if n.stage == watching && n.look == r.planner.looks {
			r.next = r.now + watchLimit
			return true
		}
	}
	return false
}
