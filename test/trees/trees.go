// Package trees lists the process trees in which a worker must finish its work.
// The tests and the benchmark's comparison share them.
package trees

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/drainit/drainit/internal/process"
	"github.com/drainit/drainit/internal/procfs"
)

// Case is one way to run "puppet worker".
type Case struct {
	Name    string
	Command []string
	Files   map[string]string // scripts in the working directory
	Exit    int               // drainit's
	Log     string            // a file that must hold the worker's output too
	Frozen  bool              // the worker stops itself
}

func bash(name, script string, exit int) Case {
	return Case{Name: name, Command: []string{"./start.sh"}, Files: map[string]string{"start.sh": "#!/bin/bash\n" + script + "\n"}, Exit: exit}
}

// NPM is kept apart because it needs Node.
var NPM = Case{
	Name: "npm start", Command: []string{"npm", "start"}, Exit: 143,
	Files: map[string]string{
		"package.json": `{"scripts": {"start": "node worker.js"}}`,
		"worker.js": `const alive = setInterval(() => {}, 1000);
process.once("SIGTERM", () => {
  console.log("worker got TERM");
  setTimeout(() => { console.log("worker done"); clearInterval(alive); }, 2000);
});
console.log("worker ready");
`,
	},
}

// Cases need only sh and bash.
var Cases = []Case{
	{Name: "run directly", Command: []string{"puppet", "worker"}},
	{Name: "a worker that waits for its job subprocess", Command: []string{"puppet", "worker", "-job"}},
	bash("a trap that works, forwards and waits again", `trap 'sleep 0.8; kill -TERM $pid; wait $pid; exit' TERM
puppet worker & pid=$!
wait $pid`, 0),
	{Name: "sh -c 'worker; echo done'", Command: []string{"sh", "-c", "puppet worker; echo done"}, Exit: 143},
	bash("a bash script with no exec", "puppet worker\necho done", 143),
	{Name: "a JVM-style start script", Command: []string{"./catalina.sh", "run"}, Exit: 143, Files: map[string]string{
		"catalina.sh": "#!/bin/sh\nOPTS=$(echo -drain 2s)\n./run-java.sh $OPTS\nexit $?\n",
		"run-java.sh": "#!/bin/bash\neval puppet worker \"$@\" '&'\necho $! > app.pid\nwait $!\n",
	}},
	{Name: "a shell loop that restarts the worker", Command: []string{"sh", "-c", "while :; do puppet worker; done"}, Exit: 143},
	{Name: "worker | tee log", Command: []string{"sh", "-c", "puppet worker | tee log"}, Exit: 143, Log: "log"},
	bash("a trap that forwards and exits at once", `trap 'kill -TERM $pid; exit 0' TERM
puppet worker & pid=$!
wait`, 0),
	bash("a trap that exits without forwarding", "trap 'exit 0' TERM\npuppet worker &\nwait", 0),
	bash("trap '' TERM", "trap '' TERM\npuppet worker\nexit $?", 0),
	{Name: "a stopped worker", Command: []string{"puppet", "worker", "-freeze"}, Frozen: true},
	{Name: "a worker in its own session", Command: []string{"sh", "-c", "puppet worker -setsid; echo done"}, Exit: 143},
}

// Drained reports whether the output shows one signal and finished work.
func (c Case) Drained(dir, output string) bool {
	if c.Log != "" {
		log, _ := os.ReadFile(filepath.Join(dir, c.Log))
		output = string(log)
	}
	return strings.Count(output, "worker ready") == 1 && strings.Count(output, "worker got") == 1 && strings.Count(output, "worker done") == 1
}

// Settled reports whether the tree below init is in the state that the case is
// about. The worker may say that it is ready before its wrappers are waiting.
func (c Case) Settled(init int) bool {
	tree, _ := procfs.Tree(func(p process.Process) bool { return p.Parent == init })
	frozen := false
	for _, p := range tree {
		frozen = frozen || p.State == process.Stopped
		if p.Name != "puppet" && p.State != 'S' || p.Name == "npm start" && !p.Handles(syscall.SIGTERM) {
			return false
		}
	}
	return frozen == c.Frozen
}
