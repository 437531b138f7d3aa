package trees

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

// Generate returns a random tree in which nothing need be lost. The same seed and
// number give the same tree. Each script is run by one of the shells.
func Generate(seed, number uint64, shells []string) Case {
	g := &generator{
		random: rand.New(rand.NewPCG(seed, number)), shells: shells,
		tree: Case{Files: files{}, Workers: map[string]Fate{}, Exit: 143, OrExit: []int{0}},
	}
	g.tree.Command = strings.Fields(g.command(place{depth: 1 + g.random.IntN(4), top: true}))
	return g.tree
}

type generator struct {
	random *rand.Rand
	shells []string
	tree   Case
}

// place is what a command has above it.
type place struct {
	depth     int  // the wrappers that may still be nested
	forwarded bool // a trap above it may send the signal
	top       bool // only launchers
	paused    bool // a plain script at the top. Further down, a script with no handler in it is one job
}

func pick[T any](g *generator, from ...T) T { return from[g.random.IntN(len(from))] }

// command returns one simple command: a worker, or something that runs some.
func (g *generator) command(at place) string {
	if at.depth == 0 || len(g.tree.Workers) >= 5 {
		return g.worker(at)
	}
	at.depth--
	if !at.forwarded && g.random.IntN(10) == 0 {
		// Given the signal by a trap, timeout would send it twice: to its child and to its group.
		return pick(g, "timeout 99 ", "flock -s . ") + g.command(place{depth: at.depth, top: at.top})
	}
	name := fmt.Sprintf("%d.sh", len(g.tree.Files))
	g.tree.Files[name] = "" // the name is taken
	body := g.script(at)
	g.tree.Files[name] = "#!" + pick(g, g.shells...) + "\n" + body + "\n"
	return "./" + name
}

func (g *generator) worker(at place) string {
	handler, fate := pick(g, Stays, Once, Once, Counts, Counts, Sigwait, DuringJob, Absent), Drains
	flags := " -drain " + pick(g, "1ms", "50ms", "300ms", "700ms")
	switch {
	case handler == DuringJob:
		fate, flags = DrainsOrIdles, flags+lasts
	case handler == Absent && at.paused:
		fate, flags = Finishes, lasts
	case handler == Absent:
		handler = Counts
	case at.top: // it may lead its process group, and then cannot call setsid
		flags += pick(g, "", "", "", "", " -job")
	default:
		flags += pick(g, "", "", "", " -job", " -setsid")
	}
	name := fmt.Sprintf("worker%d", len(g.tree.Workers))
	g.tree.Workers[name] = fate
	return "puppet worker -name " + name + " -handler " + string(handler) + flags
}

func (g *generator) script(at place) string {
	plain := func() string { return g.command(place{depth: at.depth, forwarded: at.forwarded, paused: at.top}) }
	launched := func() string { return g.command(place{depth: at.depth, forwarded: at.forwarded, top: at.top}) }
	trapped := func() string {
		// A trap that a busy machine delays leaves its child to half-way.
		g.tree.Pace = InGracePeriod
		return g.command(place{depth: at.depth, forwarded: true})
	}
	return pick(g,
		func() string { return plain() + Rest },
		func() string {
			return "set -e\n(" + g.command(place{depth: at.depth, forwarded: at.forwarded}) + Rest + ")" + Rest
		},
		func() string { return "while :; do " + plain() + "; done" },
		func() string { return plain() + " &\nwait $!" + Rest },
		func() string { return plain() + " &\n" + plain() + " &\nwait" + Rest },
		func() string { return "sleep 1000 &\n" + plain() + Rest },
		func() string { return plain() + " &\ntail -f /dev/null" + Rest },
		func() string { return plain() + " | cat" + Rest },
		func() string { return plain() + " 2>&1 | tee /dev/null | cat" + Rest },
		func() string { return g.proxy() + " &\n" + plain() + Rest },
		func() string { return "exec " + pick(g, g.shells...) + " -c '" + launched() + "'" },
		func() string { return "trap : EXIT\n" + trapped() + Rest },
		func() string { return Forward + trapped() + " & p=$!\nwait $p" + Rest },
		func() string {
			return "trap 'sleep 0.3; kill $p; wait $p; exit 0' TERM\n" + trapped() + " & p=$!\nwait" + Rest
		},
		func() string { return "trap 'kill $p; exit 0' TERM\n" + trapped() + " & p=$!\nwait" + Rest },
		func() string { return "trap 'exit 0' TERM\n" + trapped() + " &\nwait" + Rest },
		func() string { return Forward + trapped() + " & p=$!\ntail -f /dev/null" + Rest },
		func() string { return "trap 'exit 0' TERM\n" + trapped() + Rest },
	)()
}

func (g *generator) proxy() string {
	name := fmt.Sprintf("proxy%d", len(g.tree.Workers))
	g.tree.Workers[name] = Drains
	return "puppet worker -name " + name + " -drain 1ms -listen 127.0.0.1:0"
}
