package main

import (
	"fmt"
	"os"
	"slices"

	"github.com/drainit/drainit/test/rig"
	"github.com/drainit/drainit/test/trees"
)

var launchers = slices.Concat(trees.CommandLaunchers, trees.PackageManagers,
	[]trees.Launcher{trees.Conda, trees.Maven, trees.TSX, trees.GoRun, trees.Make, trees.Torchrun, trees.Screen, trees.Tmux})

// clockedNodeWorker is clockedWorker for tsx, which runs only Node.
const clockedNodeWorker = `const say = (text: string) => console.log("worker", text, BigInt(Math.round((performance.timeOrigin + performance.now()) * 1e6)).toString());
const alive = setInterval(() => {}, 1000);
process.once("SIGTERM", () => { say("got"); setTimeout(() => { say("done"); clearInterval(alive); }, 50); });
say("ready");
`

// launcherMeasures has a row for each real launcher.
func launcherMeasures() (rows []measure) {
	for _, l := range launchers {
		rows = append(rows, measure{title: fmt.Sprintf("From SIGTERM to the worker behind %s, ms", l.Name), format: "%.1f", rounds: 5,
			target: "at most 20", met: atMost(20), take: drainitOnly(func(c contender) float64 { return signalBehind(c, l) })})
	}
	return rows
}

func signalBehind(c contender, l trees.Launcher) float64 {
	dir, err := os.MkdirTemp("", "drainit-bench-")
	must(err)
	defer os.RemoveAll(dir)
	worker := "exec " + clockedWorker
	if l.Terminal {
		worker += " > /proc/1/fd/1"
	}
	tree := l.Around(worker)
	tree.Files["worker.ts"] = clockedNodeWorker
	tree, _ = tree.With("/bin/sh", trees.Once)
	must(tree.Unpack(dir))
	return timeStop(c, []string{"env", "--chdir", dir, "HOME=" + dir, "PORT=" + rig.Port(), "./start.sh"}).signal
}
