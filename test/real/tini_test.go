//go:build real

package real

import (
	"strings"
	"testing"

	"github.com/drainit/drainit/test/oracle"
	"github.com/drainit/drainit/test/rig"
)

// The containers of these tests stop well under tini, which each test shows first.

// debianPython is the one that .ci/run installs. Another may be first on the PATH.
const debianPython = "/usr/bin/python3"

// everyShell adds BusyBox, under the name that Alpine gives it, to the usual shells.
func everyShell(t *testing.T) []oracle.Shell {
	t.Helper()
	return append(oracle.Shells(t), oracle.AsSh(t, "busybox"))
}

func TestAsTiniUnderBusyBox(t *testing.T) {
	t.Parallel()
	busybox := oracle.AsSh(t, "busybox")
	oracle.Each(t, 8, append(oracle.Traps(busybox), oracle.Parents(busybox)...), oracle.Runtime{}.Compare)
}

// The trap needs nginx to answer one last request, as a call that deregisters it would.
func TestAsTiniTrapActsBeforeNginxStops(t *testing.T) {
	t.Parallel()
	rig.NeedRoot(t)
	const config = `daemon off; pid {dir}/pid; error_log stderr; events {}
http { access_log off; server { listen unix:{dir}/socket; return 200 "deregistered\n"; } }`
	get := rig.Need(t, "curl") + " -s --unix-socket socket http://nginx/"
	containers := oracle.ForShells(everyShell(t), func(shell oracle.Shell) []oracle.Container {
		return oracle.WithAndWithoutExitTrap(oracle.Container{
			Name: "nginx", Flags: words{"--drain-delay", "0"}, Journal: [][]string{{"script ready", "deregistered", "nginx exited 0"}},
			Files: map[string]string{"nginx.conf": config, "start.sh": shell.Script(
				"trap 'sleep 0.3; "+get+" >> journal; kill -QUIT $p; wait $p; echo nginx exited $? >> journal; exit 0' TERM",
				rig.Need(t, "nginx")+" -e stderr -c {dir}/nginx.conf & p=$!",
				"until "+get+"; do sleep 0.1; done", "echo script ready >> journal", "wait $p")},
		})
	})
	oracle.Each(t, 4, containers, oracle.Runtime{}.Compare)
}

// Each of these parents runs its arguments and forwards SIGTERM. None expects its child to be paused.
var watchingParents = map[string]struct{ interpreter, source string }{
	"Ruby sleeps until SIGCHLD": {"ruby", `events, writer = IO.pipe
%w[TERM CHLD].each { |name| trap(name) { writer.puts name } }
pid = spawn(*ARGV)
File.write("journal", "parent ready\n", mode: "a")
Process.kill("TERM", pid) while events.gets.chomp == "TERM"
exit Process.wait2(pid)[1].exitstatus`},
	"Ruby waits with WUNTRACED": {"ruby", `pid = spawn(*ARGV)
trap("TERM") { Process.kill("TERM", pid) }
File.write("journal", "parent ready\n", mode: "a")
exit Process.wait2(pid, Process::WUNTRACED)[1].exitstatus || 1`},
	"Python waits for SIGCHLD": {debianPython, `import signal, subprocess, sys
child = subprocess.Popen(sys.argv[1:])
signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM, signal.SIGCHLD})
print("parent ready", file=open("journal", "a"), flush=True)
while signal.sigwait({signal.SIGTERM, signal.SIGCHLD}) == signal.SIGTERM:
    child.terminate()
sys.exit(1 if child.poll() is None else child.returncode)`},
	"PHP replaces a worker that WUNTRACED reports, as Workerman does": {"php", `<?php
function start() {
    global $argv;
    return pcntl_fork() ?: pcntl_exec("/usr/bin/env", array_slice($argv, 1));
}
[$pid, $stopping] = [start(), false];
pcntl_signal(SIGTERM, function () { global $pid, $stopping; $stopping = true; posix_kill($pid, SIGTERM); }, false);
file_put_contents("journal", "parent ready\n", FILE_APPEND);
while (true) {
    pcntl_signal_dispatch();
    if (pcntl_wait($status, WUNTRACED) <= 0) continue;
    if ($stopping) exit(pcntl_wexitstatus($status));
    $pid = start();
}`},
}

func TestAsTiniRealParentSeesNoPause(t *testing.T) {
	t.Parallel()
	shell := oracle.Shells(t)[0]
	var containers []oracle.Container
	for name, parent := range watchingParents {
		command := rig.Need(t, parent.interpreter) + " parent " + oracle.Worker
		for way, script := range map[string]string{
			"as the service": "echo script ready >> journal; exec " + command,
			"behind a trap":  "trap 'kill $p; wait $p; exit $?' TERM; " + command + " & p=$!; echo script ready >> journal; wait $p",
		} {
			containers = append(containers, oracle.Container{
				Name:    name + "/" + way,
				Files:   map[string]string{"start.sh": shell.Script(script), "parent": parent.source},
				Journal: [][]string{{"script ready"}, {"parent ready"}, oracle.Drains("worker", "TERM")},
			})
		}
	}
	oracle.Each(t, 4, containers, oracle.Runtime{}.Compare)
}

func TestAsTiniDumbInitRewritesTheSignal(t *testing.T) {
	t.Parallel()
	var containers []oracle.Container
	for _, option := range (words{"-r 15:12", "-r15:12", "--rewrite 15:12", "--rewrite=15:12", "-c -r 15:12"}) {
		containers = append(containers, oracle.Container{
			Name:    option,
			Command: strings.Fields(rig.Need(t, "dumb-init") + " " + option + " " + oracle.Worker + " -stop-on USR2"),
			Journal: [][]string{oracle.Drains("worker", "USR2")},
		})
	}
	oracle.Each(t, 5, containers, oracle.Runtime{}.Compare)
}
