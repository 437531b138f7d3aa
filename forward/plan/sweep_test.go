package plan

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/drainit/drainit/forward/known"
	"github.com/drainit/drainit/internal/process"
	"github.com/drainit/drainit/internal/sigset"
	"github.com/drainit/drainit/supervisor/lifecycle"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.checks", "1000")
	_ = flag.Set("rapid.nofailfile", "true")
	os.Exit(m.Run())
}

var term = sigset.Of(syscall.SIGTERM)

// scene reads processes such as "2<1 sh shell traps": PID 2, a child of drainit.
// The service is PID 2 while that is there.
func scene(text string) Snapshot {
	s := Snapshot{SeesHandlers: true}
	for item := range strings.SplitSeq(text, ",") {
		var p process.Process
		_, _ = fmt.Sscanf(strings.TrimSpace(item), "%d<%d %s", &p.PID, &p.Parent, &p.Name)
		p.Top, p.Group, p.Shell = p.Parent == 1, 2, p.Name == "sh"
		for _, trait := range strings.Fields(item)[2:] {
			switch trait {
			case "traps":
				p.Caught = term | known.GracefulSignals
			case "ignores":
				p.Ignored = term
			case "blocks":
				p.Blocked = term
			case "forked":
				p.Forked = true
			case "newborn":
				p.Forked, p.Newborn = true, true
			case "thin":
				s.SeesHandlers = false
			default: // "|3" reads a pipe that 3 writes; "|" one with no writer
				writer := 0
				if n, _ := fmt.Sscanf(trait, "|%d", &writer); n == 1 {
					p.Writers = []int{writer}
				}
				p.Piped = true
			}
		}
		if s.Processes = append(s.Processes, p); p.PID == 2 {
			s.Service = []int{2}
		}
	}
	return s
}

func TestSweepTiming(t *testing.T) {
	type moment struct {
		ms          time.Duration
		scene, sent string
	}
	for name, moments := range map[string][]moment{
		"a parent with no handler": {{0, "2<1 sh, 3<2 w traps", "TERM>2"}, {1, "3<1 w traps", "TERM>3"}, {9000, "3<1 w traps", ""}},
		"a parent with one": {
			{0, "2<1 sh traps, 3<2 w traps", "TERM>2"}, {1, "3<1 w traps", ""}, {500, "3<1 w traps", ""}, {501, "3<1 w traps", "TERM>3"}},
		"a handler that has fired":  {{0, "2<1 sh traps, 3<2 w traps", "TERM>2"}, {1, "3<1 w", ""}, {9000, "3<1 w", ""}},
		"an exec is not a firing":   {{0, "2<1 sh, 3<2 sh traps", "TERM>2"}, {1, "3<1 w", "TERM>3"}},
		"nor one of a namesake":     {{0, "2<1 w, 3<2 w traps forked", "TERM>2"}, {1, "3<1 w", "TERM>3"}},
		"nor a reset after a fork":  {{0, "2<1 w, 3<2 w traps newborn", "TERM>2"}, {1, "3<1 w forked", "TERM>3"}},
		"nor is an unblocking":      {{0, "2<1 sh, 3<2 w blocks", "TERM>2"}, {1, "3<1 w", "TERM>3"}},
		"a fork's handler can fire": {{0, "2<1 w, 3<2 w traps forked", "TERM>2"}, {1, "3<1 w forked", ""}},
		"never past a live process": {
			{0, "2<1 w ignores, 3<2 job, 4<1 orphan", "TERM>2"}, {9000, "2<1 w ignores, 3<2 job, 4<1 orphan", ""}},
		"through shells that ignore": {
			{0, "2<1 sh ignores, 3<2 sh ignores, 4<3 w traps, 5<4 job", "TERM>2 TERM>3 TERM>4"}, {9000, "2<1 sh ignores, 6<2 cleanup", ""}},
		"a pipe reader": {
			{0, "2<1 sh, 3<2 w traps, 4<2 tee |3", "TERM>2"}, {1, "3<1 w traps, 4<1 tee |3", "TERM>3"}, {5000, "3<1 w, 4<1 tee |3", ""},
			{6000, "4<1 tee |", ""}, {6999, "4<1 tee |", ""}, {7000, "4<1 tee |", "TERM>4"}},
		"a reader of its own child":    {{0, "3<1 w |4, 4<3 feed", ""}, {1000, "3<1 w |4, 4<3 feed", "TERM>3"}},
		"a process that starts late":   {{0, "2<1 w traps", "TERM>2"}, {100, "3<1 flush", ""}, {600, "3<1 flush", "TERM>3"}},
		"after the service's own exit": {{0, "3<1 helper traps, 4<3 job", "TERM>3"}},
		"handlers out of sight":        {{0, "2<1 sh thin, 3<2 w", "TERM>2"}, {1, "3<1 w thin", ""}, {3001, "3<1 w thin", "TERM>3"}},
		"a server":                     {{0, "2<1 sh, 3<2 nginx traps, 4<2 httpd", "TERM>2"}, {1, "3<1 nginx traps, 4<1 httpd", "QUIT>3 TERM>4"}},
	} {
		sweep := NewSweep(lifecycle.Order{Signal: syscall.SIGTERM})
		for _, m := range moments {
			var sent []string
			for _, d := range sweep.Step(m.ms*time.Millisecond, scene(m.scene)).Deliveries {
				sent = append(sent, fmt.Sprint(unix.SignalName(d.Signal)[3:], ">", d.To.PID))
			}
			if got := strings.Join(sent, " "); got != m.sent {
				t.Errorf("%s, at %d ms: sent %q, want %q", name, m.ms, got, m.sent)
			}
		}
	}
}

// In a random tree of processes that exit when signalled or before, each gets at
// most one signal, none gets one after it was reaped, and the sweep ends.
func TestSweepSignalsLiveProcessesOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var live []process.Process
		count := rapid.IntRange(1, 8).Draw(t, "processes")
		for pid := 2; pid < 2+count; pid++ {
			p := process.Process{ID: process.ID{PID: pid}, Parent: rapid.IntRange(1, pid-1).Draw(t, "parent"), Shell: rapid.Bool().Draw(t, "shell")}
			masks := rapid.SampledFrom([][2]sigset.Set{{}, {term, 0}, {0, term}}).Draw(t, "masks")
			p.Caught, p.Ignored = masks[0], masks[1]
			p.Writers = rapid.SliceOfN(rapid.IntRange(2, 1+count), 0, 2).Draw(t, "writers")
			p.Piped = len(p.Writers) > 0
			live = append(live, p)
		}
		sweep, signalled := NewSweep(lifecycle.Order{Signal: syscall.SIGTERM}), map[int]bool{}
		for now := time.Duration(0); len(live) > 0; now += 400 * time.Millisecond {
			if now > 5*time.Minute {
				t.Fatalf("never signalled: %+v", live)
			}
			isLive := func(pid int) bool {
				return slices.ContainsFunc(live, func(p process.Process) bool { return p.PID == pid })
			}
			s := Snapshot{SeesHandlers: true}
			for _, p := range live {
				if !isLive(p.Parent) {
					p.Parent, p.Top = 1, true
				}
				p.Writers = slices.DeleteFunc(slices.Clone(p.Writers), func(pid int) bool { return !isLive(pid) })
				if s.Processes = append(s.Processes, p); p.PID == 2 {
					s.Service = []int{2}
				}
			}
			for _, d := range sweep.Step(now, s).Deliveries {
				if signalled[d.To.PID] || !isLive(d.To.PID) {
					t.Fatalf("signalled %d again, or after it was reaped", d.To.PID)
				}
				signalled[d.To.PID] = true
			}
			live = slices.DeleteFunc(live, func(p process.Process) bool {
				return signalled[p.PID] && (now > time.Minute || rapid.Bool().Draw(t, "exits")) ||
					now < time.Second && rapid.IntRange(0, 9).Draw(t, "exits early") == 9
			})
		}
	})
}
