package explain

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/drainit/drainit/internal/logging"
)

// Text returns the report for a person to read.
func (r Report) Text() string {
	var out strings.Builder
	fmt.Fprintf(&out, "drainit (pid %d) runs on %s, which asks for a stop with %s.\n%s\n", r.PID, r.Platform, r.Request, r.deadlines())
	section(&out, "Before the stop signal, it waits in turn for", "There is no wait before the stop signal.", r.Waits, Wait.text)
	if len(r.Servers) > 0 {
		section(&out, "Requests in flight", "", r.Servers, Server.text)
	}
	section(&out, "Processes", "", r.Processes, Process.text)
	section(&out, "Likely to lose work", "Nothing that drainit can see is likely to lose work.", r.Risks, Risk.text)
	return strings.TrimSuffix(out.String(), "\n")
}

func section[Item Wait | Server | Process | Risk](out *strings.Builder, title, ifEmpty string, items []Item, text func(Item) string) {
	if len(items) == 0 {
		out.WriteString("\n" + ifEmpty + "\n")
		return
	}
	out.WriteString("\n" + title + ":\n")
	for _, item := range items {
		for line := range strings.SplitSeq(text(item), "\n") {
			out.WriteString("  " + line + "\n")
		}
	}
}

func (m Millis) duration() string { return logging.Round(time.Duration(m) * time.Millisecond) }

func (r Report) deadlines() string {
	switch {
	case r.Timeout != nil:
		return "It sends SIGKILL " + r.Timeout.duration() + " after that, and times its signals by this."
	case r.GracePeriod != nil:
		return "It assumes a grace period of " + r.GracePeriod.duration() + " to time its signals, and leaves SIGKILL to the platform."
	}
	return "It has no timeout, and assumes no end to the grace period."
}

func (w Wait) text() string {
	switch {
	case w.Most == nil:
		return w.For + ", however long that takes"
	case *w.Most == w.Least:
		return w.For + ", " + w.Least.duration()
	case w.Least == 0:
		return w.For + ", at most " + w.Most.duration()
	}
	return w.For + ", from " + w.Least.duration() + " to " + w.Most.duration()
}

// name keeps a name that a process has chosen from passing for a line of the report.
func name(process string, pid int) string {
	return logging.Printable(process) + " (pid " + strconv.Itoa(pid) + ")"
}

func (s Server) text() string {
	ports := make([]string, len(s.Ports))
	for i, port := range s.Ports {
		ports[i] = port.String()
	}
	count, wait := "an unknown number", "drainit waits for them"
	if s.InFlight != nil {
		count = strconv.Itoa(*s.InFlight)
	}
	if !s.Awaited {
		wait = "they are left to the server"
	}
	return count + " to " + name(s.Name, s.PID) + " on port " + strings.Join(ports, ", ") + "; " + wait
}

func (p Process) text() string {
	indent := strings.Repeat("  ", p.depth)
	lines := []string{indent + name(p.Name, p.PID) + ", " + string(p.Role) + ": " + p.fate(), "because " + logging.Printable(p.Reason)}
	if p.DependsOn != "" {
		lines = append(lines, "the result depends on "+p.DependsOn)
	}
	if p.SoonerWhenOlder {
		lines = append(lines, "once it has run for longer than the grace period, it gets the signal at once")
	}
	return strings.Join(lines, "\n"+indent+"    ")
}

func (p Process) fate() string {
	switch {
	case p.When == NoSignal && p.Paused:
		return "paused until its children have ended"
	case p.When == NoSignal:
		return "no signal from drainit"
	case p.When == AfterOthers && p.Paused:
		return "paused, then " + p.Signal + " once its children have ended"
	case p.When == AfterOthers:
		return p.Signal + " once the processes that it waits for have ended"
	case p.When == Later:
		return p.Signal + " " + p.At.duration() + " into the stop, unless it has ended"
	}
	return p.Signal + " at once"
}

func (r Risk) text() string { return name(r.Name, r.PID) + " " + r.Problem + "\n    fix: " + r.Fix }
