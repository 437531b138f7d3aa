//go:build real

package real

import (
	"strings"
	"testing"

	"github.com/drainit/drainit/test/rig"
	"github.com/drainit/drainit/test/trees"
)

type (
	scripts = map[string]string
	fates   = map[string]trees.Fate
)

// installed returns the path of a program that .ci/install/wrappers.sh installs.
func installed(t *testing.T, path string) string {
	t.Helper()
	return rig.Need(t, trees.Installed(path))
}

// inContainer runs the case as a subtest, under dash and with a container's
// capabilities. Its W abandons the job on a second signal.
func inContainer(t *testing.T, template trees.Case, needs ...string) {
	t.Helper()
	t.Run(template.Name, func(t *testing.T) {
		t.Parallel()
		rig.NeedRoot(t)
		for _, program := range needs {
			rig.Need(t, program)
		}
		c, _ := template.With("/bin/sh", trees.Counts)
		c.Check(t, containerSpec(t))
	})
}

func containerSpec(t *testing.T) rig.Spec {
	t.Helper()
	return rig.Spec{Setup: rig.Setup{ContainerCaps: true}, Env: words{"HOME=" + rig.Dir(t), "PORT=" + rig.Port()}}
}

func TestNodeBehindTraps(t *testing.T) {
	t.Parallel()
	finishes := fates{"worker": trees.Finishes}
	// The job's title hides that it is Node, and is even the name of an idler.
	files := scripts{"worker.js": trees.NodeWorker, "job.js": `const fs = require("fs");
process.title = "pause";
const say = (text) => { fs.appendFileSync("journal", "worker " + text + "\n"); console.log("worker " + text); };
const wait = setInterval(() => { if (fs.existsSync("stopping")) { clearInterval(wait); setTimeout(say, 2000, "done"); } }, 25);
say("ready");
`}
	for _, c := range []trees.Case{
		{Name: "a flag ends a loop", Script: "trap 'stop=1' TERM\nwhile [ -z \"$stop\" ]; do node job.js; done", Workers: finishes},
		{Name: "the signal is ignored", Script: "trap '' TERM\nnode job.js\nexit $?", Workers: finishes},
		{Name: "a trap forwards and leaves", Script: "node worker.js & p=$!\ntrap 'kill $p' TERM\nwait $p", Exit: 143},
		{Name: "a trap waits behind it", Script: "trap 'exit 0' TERM\nnode worker.js" + trees.Rest, Pace: trees.AtHalfWay},
	} {
		c.Files = files
		inContainer(t, c, "node")
	}
}

// RQ runs each job in a forked process, and kills that on a second signal.
func TestRQFinishesItsJob(t *testing.T) {
	t.Parallel()
	port := rig.Port()
	startRedis(t, port)
	options := " --url redis://127.0.0.1:" + port + " "
	enqueue, worker := "rq enqueue --quiet --queue {dir}"+options+"tasks.job\n", "rq worker"+options+"{dir}"
	for _, c := range []trees.Case{
		{Name: "directly", Script: "exec " + worker},
		{Name: "behind a script", Script: worker + trees.Rest, Exit: 143},
		{Name: "behind a trap that waits", Script: trees.Forward + worker + " & p=$!\nwait $p"},
		{Name: "behind a trap that leaves", Script: worker + " & p=$!\ntrap 'kill $p' TERM\nwait $p", Exit: 143},
	} {
		c.Script, c.Workers = enqueue+c.Script, fates{"worker": trees.Finishes}
		c.Files = scripts{"tasks.py": `import os, time
def say(text):
    with open("journal", "a") as journal:
        journal.write("worker " + text + "\n")
    print("worker", text, flush=True)
def job():
    say("ready")
    while not os.path.exists("stopping"):
        time.sleep(0.025)
    time.sleep(3)
    say("done")
`}
		inContainer(t, c, "rq")
	}
}

func TestWhatTheWorkerNeedsOutlivesIt(t *testing.T) {
	t.Parallel()
	const redis = "redis-server --port 0 --unixsocket redis.sock --save '' &\nuntil [ -S redis.sock ]; do sleep 0.05; done\n"
	// Each server removes its socket as it stops.
	inContainer(t, trees.Case{Name: "redis-server", Command: words{"bash", "-c", redis + "W -needs redis.sock &\nwait -n" + trees.Rest}, Exit: 143}, "redis-server")
	inContainer(t, trees.Case{Name: "xvfb-run", Script: "TMPDIR={dir} exec xvfb-run -a ./worker.sh", Exit: 143, OrExit: []int{0},
		Files: scripts{"worker.sh": "#!SH\nexec W -needs /tmp/.X11-unix/X${DISPLAY#:}"}}, "xvfb-run", "xauth")
	for name, drop := range map[string]string{"setpriv": "setpriv --reuid 1234 --regid 1234 --clear-groups", "gosu": "gosu nobody"} {
		inContainer(t, trees.Case{Name: "tee below " + name, Script: "exec " + drop + " sh -c 'W | tee log'", Log: "log", Exit: 143}, name)
		inContainer(t, trees.Case{Name: "tee beside " + name, Script: drop + " W | tee log" + trees.Rest, Log: "log", Exit: 143}, name)
	}
}

func TestSupervisord(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		command string
		silent  bool
	}{"its own child": {"W -drain 3s", false}, "behind sh -c": {`sh -c "W -drain 3s"`, true}} {
		inContainer(t, trees.Case{Name: name, Command: words{"supervisord", "-c", "supervisord.conf"}, Silent: c.silent, Files: scripts{
			"supervisord.conf": "[supervisord]\nnodaemon=true\nuser=root\nchildlogdir={dir}\n[program:worker]\nstartsecs=0\nstdout_logfile=/dev/stdout\nstdout_logfile_maxbytes=0\ncommand=" + c.command + "\n",
		}}, "supervisord")
	}
}

func TestCronFinishesTheJobInHand(t *testing.T) {
	t.Parallel()
	rig.NeedRoot(t)
	rig.Need(t, "cron")
	// The mounts are this run's own. They hide the machine's jobs, and the record that it has booted.
	template := trees.Case{Exit: 143, OrExit: []int{0}, Silent: true, Script: `set -e
for dir in /run /etc/cron.d /var/spool/cron/crontabs; do mount -t tmpfs -o mode=755 none $dir; done
printf '%s\n' "PATH=$PATH" "PUPPET_JOURNAL={dir}/journal" "@reboot root W -lasts 2s" > /run/crontab
mount --bind /run/crontab /etc/crontab
exec cron -f`}
	c, _ := template.With("/bin/sh", trees.Absent)
	c.Check(t, rig.Spec{})
}

func TestPM2(t *testing.T) {
	t.Parallel()
	pm2 := func(settings string) trees.Case {
		return trees.Case{Name: "a long enough kill_timeout", Silent: true,
			Script: "PM2_HOME={dir}/pm2 exec " + installed(t, "launchers/node_modules/.bin/pm2-runtime") + " apps.json",
			Files: scripts{
				"apps.json": `{"apps": [{` + settings + `"name": "worker", "script": "./worker.sh", "interpreter": "none"}]}`,
				"worker.sh": "#!SH\nexec W -drain 3s",
			}}
	}
	inContainer(t, pm2(`"kill_timeout": 20000, `), "ps")
	t.Run("the default is named", func(t *testing.T) {
		t.Parallel()
		c, _ := pm2("").With("/bin/sh", trees.Counts)
		result, err := c.Run(rig.Spec{}, rig.Patience)
		rig.Must(t, err)
		rig.Equal(t, "pm2 let the worker finish", strings.Contains(result.Journal, "worker done"), false)
		rig.InOrder(t, result.Log, "kill_timeout")
		rig.Equal(t, "outcome", result.Complete().Outcome, "killed")
	})
}
