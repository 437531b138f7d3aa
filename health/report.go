package health

import (
	"strconv"
	"time"

	"github.com/drainit/drainit/internal/holds"
	"github.com/drainit/drainit/internal/poll"
)

// maxHoldsShown keeps /status within one write to a new socket.
const maxHoldsShown = 64

// Report is what the endpoints show. Anyone on the network can read it, so all
// its text is drainit's own, and needs no escaping.
type Report struct {
	Phase                  string
	Phases                 []string // all that there are
	Ready, Live, BeenReady bool
	NotReady, NotLive      string
	Uptime                 time.Duration
	KillAt                 time.Duration // on the clock of Uptime, or poll.Never
	Checks                 []*Check
	Holds                  []holds.Hold
	Forwarded, Reaped      int64
}

func (r *Report) writeStatus(t *text) {
	t.add(`{"phase":"`, r.Phase, `","ready":`, strconv.FormatBool(r.Ready), `,"live":`, strconv.FormatBool(r.Live))
	if !r.Ready {
		t.add(`,"reason":"`, r.NotReady, `"`)
	}
	t.add(`,"uptime_ms":`).int(r.Uptime.Milliseconds()).add(`,"time_left_ms":`)
	if r.KillAt == poll.Never {
		t.add("null")
	} else {
		t.int(max(r.KillAt-r.Uptime, 0).Milliseconds())
	}
	t.add(`,"checks":[`)
	for i, c := range r.Checks {
		t.comma(i).add(`{"name":"`, c.Name, `","kind":"`, string(c.Kind), `","passing":`, strconv.FormatBool(c.Passing))
		t.add(`,"failures":`).int(int64(c.failuresInARow)).add("}")
	}
	t.add(`],"holds":`).int(int64(len(r.Holds))).add(`,"holders":[`)
	for i, hold := range r.Holds[:min(len(r.Holds), maxHoldsShown)] {
		t.comma(i).add(`{"pid":`).int(int64(hold.PID)).add(`,"age_ms":`).int((r.Uptime - hold.Since).Milliseconds()).add("}")
	}
	t.add("]}\n")
}

func (t *text) comma(index int) *text {
	if index > 0 {
		t.add(",")
	}
	return t
}

func (t *text) family(name, metricType, help string) *text {
	return t.add("# HELP drainit_", name, " ", help, "\n# TYPE drainit_", name, " ", metricType, "\n")
}

// single starts a metric that has one value, which the caller adds.
func (t *text) single(name, metricType, help string) *text {
	return t.family(name, metricType, help).add("drainit_", name, " ")
}

func (r *Report) writeMetrics(t *text) {
	t.family("phase", "gauge", "1 for the current phase of the lifecycle.")
	for _, phase := range r.Phases {
		t.add(`drainit_phase{phase="`, phase, `"} `).flag(phase == r.Phase).add("\n")
	}
	t.single("ready", "gauge", "1 if /ready answers 200.").flag(r.Ready).add("\n")
	t.single("live", "gauge", "1 if /live answers 200.").flag(r.Live).add("\n")
	t.single("uptime_seconds", "gauge", "Time since drainit started.").int(int64(r.Uptime.Seconds())).add("\n")
	t.single("holds", "gauge", "Open holds.").int(int64(len(r.Holds))).add("\n")
	t.single("signals_forwarded_total", "counter", "Signals passed on to the service.").int(r.Forwarded).add("\n")
	t.single("orphans_reaped_total", "counter", "Adopted processes that were reaped.").int(r.Reaped).add("\n")
	if len(r.Checks) == 0 {
		return
	}
	t.family("check_passing", "gauge", "1 if the check counts as passing.")
	for _, c := range r.Checks {
		t.add(`drainit_check_passing{check="`, c.Name, `",kind="`, string(c.Kind), `"} `).flag(c.Passing).add("\n")
	}
	t.family("check_runs_total", "counter", "Runs of the check, by result.")
	for _, c := range r.Checks {
		t.add(`drainit_check_runs_total{check="`, c.Name, `",result="pass"} `).int(c.passes).add("\n")
		t.add(`drainit_check_runs_total{check="`, c.Name, `",result="fail"} `).int(c.failures).add("\n")
	}
}
