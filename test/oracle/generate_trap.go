package oracle

import (
	"slices"
	"strings"
)

// job is a part that a script runs in the background.
type job struct {
	part
	pid               string // the variable that holds its $!
	start, kill, wait string // the script's commands for it
}

// trap is a script that starts one or two jobs, and stops them when it gets its signal.
func (g *generator) trap(depth int, signal string) part {
	name := g.name("script")
	jobs := []job{g.job(depth)}
	if g.oneIn(3) {
		jobs = append(jobs, g.job(g.random.IntN(depth+1)))
	}

	// The script writes "forwards" just before its first signal, so no job may stop sooner.
	forward := words{note(name + " stopping")}
	if g.oneIn(2) {
		forward = append(forward, "sleep "+pick(g, "0.05", "0.3", "0.7")+" || "+note(name+" lost a step")) // it deregisters
	}
	forward = append(forward, note(name+" forwards"))
	var setUp, finish words
	inTurn := g.oneIn(2)
	for i, j := range jobs {
		g.expect(name+" ready", name+" stopping", name+" forwards", j.begins, j.ends, name+" done")
		if i > 0 && inTurn { // as when the first job needs the second
			g.expect(jobs[0].ends, j.begins)
			finish = append(finish, j.kill)
		} else {
			forward = append(forward, j.kill)
		}
		setUp, finish = append(setUp, j.start), append(finish, j.wait)
	}
	finish = append(finish, "code=$?", note(name+" done"), pick(g, "exit $code", "exit $code", "exit 0"))

	ends := name + " done"
	if g.oneIn(3) {
		ends = name + " cleaned"
		g.expect(name+" done", ends)
		setUp = append(words{"trap '" + note(ends) + "' EXIT"}, setUp...)
	}
	if g.oneIn(6) {
		setUp = append(setUp, helper)
	}
	action, rest := g.trapStyle(forward, finish, jobs[0])
	trap := words{"trap '" + strings.Join(action, "; ") + "' " + signal}
	lines := pick(g, slices.Concat(trap, setUp), slices.Concat(setUp, trap))
	return part{g.script(name, slices.Concat(lines, words{note(name + " ready")}, rest)...), signal, name + " stopping", ends}
}

// trapStyle divides the stop between the trap's action and the rest of the script, in one of the usual ways.
func (g *generator) trapStyle(forward, finish words, first job) (action, rest words) {
	waits := "wait $" + first.pid
	switch g.random.IntN(6) {
	case 0: // the trap only sets a flag
		return words{"stop=1"}, slices.Concat(words{`until [ "$stop" ]; do sleep 0.2; done`}, forward, finish)
	case 1: // the trap interrupts one wait, and the script waits again
		return forward, slices.Concat(words{waits}, finish)
	}
	idle := pick(g, waits, waits, "wait", "while :; do sleep 0.2; done", "while :; do "+helper+" wait $!; done")
	return slices.Concat(forward, finish), words{idle, Rest}
}

// job starts a part, perhaps with a logger that reads its output.
func (g *generator) job(depth int) job {
	child, pid := g.child(depth, ""), g.name("pid")
	command := quoted(child.command)
	j := job{child, pid, command + " & " + pid + "=$!", "kill -" + child.signal + " $" + pid, "wait $" + pid}
	switch g.random.IntN(8) {
	case 0: // $! is the logger, so the job leaves its PID in a file
		j.start = quoted(g.script(pid, "echo $$ > "+pid, "exec "+command)) + " | " + g.logger(&j) + " & " + pid + "=$!"
		j.kill = "kill -" + child.signal + " $(cat " + pid + ")"
	case 1:
		fifo := g.name("fifo")
		j.start = "mkfifo " + fifo + "\n" + g.logger(&j) + " < " + fifo + " & " + fifo + "=$!\n" + command + " > " + fifo + " & " + pid + "=$!"
		j.wait = "wait $" + fifo + "; " + j.wait
	}
	return j
}

// logger returns a command that reads the job's output to its end.
func (g *generator) logger(j *job) string {
	name := g.name("logger")
	if g.oneIn(2) {
		return "tee " + name + ".log"
	}
	g.expect(j.ends, name+" done")
	j.ends = name + " done"
	return "{ cat && " + note(j.ends) + "; }"
}
