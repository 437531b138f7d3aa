package e2e

import (
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/drainit/drainit/test/rig"
)

func TestSetupRunsAsTheService(t *testing.T) {
	t.Parallel()
	rig.NeedRoot(t)
	dir := rig.Dir(t)
	rig.WriteFile(t, dir, "report", `echo $1 $(id -u) $PWD $(umask) $HOME`, 0o755)
	rig.WriteFile(t, dir, "app/setup.d/1-migrate", `: > db.sqlite; echo MIGRATED=yes >> "$DRAINIT_EXPORT"`, 0o755)
	for _, setup := range []rig.Setup{{Umask: 0o22}, {Umask: 0o22, Proc: rig.NoProc}} {
		got := output(t, rig.Spec{Setup: setup, Dir: dir, Env: flags{"HOME=/root", "APP=app"}, Args: with(flags{
			"--setup", "../report setup", "--setup", "setup.d", "--pre-start", "./report pre-start",
			"--mkdir", "app", "--chdir", "${APP}", "--umask", "077", "-u", "4321",
		}, "sh", "-c", "echo $MIGRATED $(stat -c %u:%a db.sqlite)")})
		rig.Equal(t, "output", got, "pre-start 0 "+dir+" 0022 /root\nsetup 4321 "+dir+"/app 0077 /\nyes 4321:600\n")
	}
}

func TestSetupThatFailsEndsTheStart(t *testing.T) {
	t.Parallel()
	r := rig.Drain(t, "--setup", "sh -c 'exit 9'", "--setup", "echo started", "echo", "started")
	r.Exits(9)
	rig.InOrder(t, r.Event("start_failed").Message, "setup hook sh exited with code 9")
	r.Out.Lacks("started")
}

func TestSetupHooksExpandVariables(t *testing.T) {
	t.Parallel()
	dir := rig.Dir(t)
	rig.WriteFile(t, dir, "my hooks/a", "echo directory; echo LATE=exported >> $DRAINIT_EXPORT", 0o755)
	r := rig.Start(t, rig.Spec{Dir: dir, Env: flags{"V=a b; $(c)", "OPTS=-x 'y z'", "HOOKS=my hooks", "TOOL=printf"}, Args: with(flags{
		"--pre-start", `${TOOL} '[%s]' ${V} '${V}' ${OPTS[@]} ${NONE[@]}`, "--pre-start", "${HOOKS}", "--setup", "echo ${LATE}",
		"--post-stop", "echo ${DRAINIT_EXIT_CODE}", "--expand",
	}, "printf", "<%s>", "${OPTS[@]}")})
	r.Exits(0)
	rig.Equal(t, "output", r.Out.String(), "[a b; $(c)][${V}][-x][y z]directory\nexported\n<-x><y z>0\n")
}

func TestSetupEnvDefaults(t *testing.T) {
	t.Parallel()
	dir := rig.Dir(t)
	rig.WriteFile(t, dir, "defaults", "A=default\nB=default\n", 0o644)
	rig.Equal(t, "values", output(t, rig.Spec{Dir: dir, Env: flags{"A=set"},
		Args: words("--env-defaults missing --env-defaults defaults printenv A B")}), "set\ndefault\n")
}

func TestSetupMkdir(t *testing.T) {
	t.Parallel()
	// With no CAP_DAC_OVERRIDE, root cannot write to a directory once it has given it away.
	spec := inImage(t, words("setpriv --bounding-set -all,+chown,+setuid,+setgid drainit -u app --umask 027 --env DATA=volume "+
		"--mkdir ${DATA} --mkdir ${DATA}/a/b --chdir volume/a -- stat -c %n=%u:%g:%a .. ../old . b")...)
	rig.WriteFile(t, spec.Dir, "volume/old", "", 0o600)
	rig.Equal(t, "owners", output(t, spec), "..=1200:1300:755\n../old=0:0:600\n.=1200:1300:750\nb=1200:1300:750\n")
}

func TestSetupMkdirWithNoUserChangesNoOwner(t *testing.T) {
	t.Parallel()
	rig.NeedRoot(t)
	dir := rig.Dir(t)
	rig.Must(t, os.Chown(dir, 7, 8))
	rig.Equal(t, "owners", output(t, rig.Spec{Dir: dir, Args: words("--mkdir . --mkdir a stat -c %u . a")}), "7\n0\n")
}

func TestSetupMkdirFollowsNoLinkThatTheServiceLeft(t *testing.T) {
	t.Parallel()
	rig.NeedRoot(t)
	dir := rig.Dir(t)
	rig.WriteFile(t, dir, "etc/passwd", "", 0o644)
	spec := rig.Spec{Dir: dir, Args: words("-u 4321 --mkdir data/cache sh -c", "rmdir data/cache && ln -s ../etc data/cache")}
	output(t, spec)
	r := rig.Start(t, spec)
	r.Exits(125)
	rig.InOrder(t, r.Event("start_failed").Message, "data/cache is a symbolic link")
	rig.Equal(t, "the target's owner", output(t, rig.Spec{Dir: dir, Program: "stat", Args: words("-c %u etc")}), "0\n")
}

func TestSetupDefaultCommand(t *testing.T) {
	t.Parallel()
	dir := rig.Dir(t)
	rig.WriteFile(t, dir, "server", `echo "server $* $A"`, 0o755)
	for args, want := range map[string]string{
		"":                              "pre-start\nsetup\nserver run 80 1\npost-stop\n",
		"--port 1 $A":                   "pre-start\nsetup\nserver run 80 --port 1 $A 1\npost-stop\n",
		"./server run 80 extra":         "pre-start\nsetup\nserver run 80 extra 1\npost-stop\n",
		"./server version":              "server version 1\n",
		"./server run 8080":             "server run 8080 1\n",
		"./server":                      "server  1\n",
		"printenv A":                    "1\n",
		"./server -v run -p 80":         "pre-start\nsetup\nserver -v run -p 80 1\npost-stop\n",
		"env " + dir + "/server run 80": "pre-start\nsetup\nserver run 80 1\npost-stop\n",
		"./server 80 run":               "server 80 run 1\n",
		"echo run 80 server":            "run 80 server\n",
		"echo my-server run 80":         "my-server run 80\n",
	} {
		parallel(t, strings.Replace(args, dir, "DIR", 1), func(t *testing.T) {
			r := rig.Start(t, rig.Spec{Dir: dir, Args: with(flags{"--default-command", "./server run ${P:-80}", "--env", "A=1",
				"--pre-start", "echo pre-start", "--setup", "echo setup", "--post-stop", "echo post-stop"}, words(args)...)})
			r.Exits(0)
			rig.Equal(t, "output", r.Out.String(), want)
			rig.Equal(t, "it says what it skips", len(r.Events("other_command")) == 1, !strings.HasPrefix(want, "pre-start"))
		})
	}
}

func TestSetupDefaultCommandIsExpandedOnceAndLate(t *testing.T) {
	t.Parallel()
	rig.Equal(t, "output", output(t, rig.Spec{Env: flags{"B=b"}, Args: with(flags{"--default-command", "echo ${A} '$B'", "--expand",
		"--setup", `sh -c 'echo "$DRAINIT_COMMAND"; echo A=\$B >> $DRAINIT_EXPORT'`}, "-x", "$B")}), "echo '${A}' '$B' -x '$B'\n$B $B -x b\n")
}

func TestSetupAnotherCommandGetsTheUserAndNoWaitsOrChecks(t *testing.T) {
	t.Parallel()
	rig.NeedRoot(t)
	port := rig.Port()
	r := rig.Start(t, rig.Spec{Dir: rig.Dir(t), Env: flags{"PORT=" + rig.Port()}, Args: with(flags{"--default-command", "server", "-u", "4321",
		"--mkdir", "data", "--chdir", "data", "--wait-for", "tcp://${UNSET}:1", "--health-addr", port, "--ready-check", "file:never",
		"--live-check", "file:never", "--heartbeat", "notify", "--stop-if-unhealthy", "--stop-stdin", "quit", "--pre-stop", "echo pre-stop",
	}, "sh", "-c", "echo $(id -u) $(stat -c %u .) ${NOTIFY_SOCKET-none}; exec sleep 1000")})
	r.Out.Await("4321 4321 none\n")
	rig.AwaitStatus(t, port, "/ready", 200)
	r.Stops(143)
	r.Out.Lacks("pre-stop")
}

func TestSetupDirectoryWrittenForNginx(t *testing.T) {
	t.Parallel()
	dir := rig.Dir(t)
	for _, name := range words("10-listen.sh 2-first.sh 100-last.sh") {
		rig.WriteFile(t, dir, name, "#!/bin/sh\necho "+name, 0o755)
	}
	rig.WriteFile(t, dir, "15-resolvers.envsh", "#!/bin/sh\nexport RESOLVERS=x\n", 0o755)
	r := rig.Drain(t, "--pre-start", dir, "echo", "started")
	r.Exits(0)
	rig.Equal(t, "order", r.Out.String(), "2-first.sh\n10-listen.sh\n100-last.sh\nstarted\n")
	rig.InOrder(t, r.Event("config_warning").Message, "15-resolvers.envsh expects to be sourced")
	rig.InOrder(t, r.Event("config_warning").Hint, `>> "$DRAINIT_EXPORT"`)

	r = rig.Drain(t, "--setup", "source "+dir+"/15-resolvers.envsh", "echo", "started")
	r.Exits(127)
	rig.InOrder(t, r.Event("start_failed").Hint, `>> "$DRAINIT_EXPORT"`)
}

func TestSetupHooksTakeHolds(t *testing.T) {
	t.Parallel()
	rig.NeedRoot(t)
	for _, flag := range words("--pre-start --setup") {
		parallel(t, flag, func(t *testing.T) {
			// The hook has a handler, so only its hold keeps the signal back.
			r := rig.Start(t, rig.Spec{Dir: "/", Args: with(flags{"--holds", "-u", "4321", "--timeout", "none",
				flag, `drainit hold -- sh -c 'trap "echo cut; exit 1" TERM; echo migrating; read x; echo migrated'`}, "echo", "started")})
			r.Out.Await("migrating")
			r.Signal(syscall.SIGTERM)
			r.Event("shutdown_requested")
			time.Sleep(300 * time.Millisecond) // for a signal that must not come
			r.Tell("")
			r.Exits(143)
			rig.Equal(t, "output", r.Out.String(), "migrating\nmigrated\n")
		})
	}
}

func TestSetupLeavesNoHoldSocketBehind(t *testing.T) {
	t.Parallel()
	rig.NeedRoot(t)
	const report = "drainit hold -- printenv DRAINIT_HOLD_SOCKET"
	sockets := words(output(t, rig.Spec{Dir: "/", Args: with(flags{"--holds", "-u", "4321", "--pre-start", report, "--setup", report}, words(report)...)}))
	rig.Equal(t, "holders", len(sockets), 3)
	for _, socket := range sockets {
		if _, err := os.Stat(socket); err == nil {
			t.Errorf("%s is left", socket)
		}
	}
}

func TestSetupSlowExecWait(t *testing.T) {
	t.Parallel()
	parallel(t, "is told which limit to raise", func(t *testing.T) {
		r := rig.Drain(t, "--wait-for", "exec:sleep 1000", "--wait-timeout", "none", "echo", "started")
		r.Err.Await("raise --check-timeout")
		r.Stops(143)
	})
	parallel(t, "or that the whole wait is too short", func(t *testing.T) {
		r := rig.Drain(t, "--wait-for", "exec:sleep 1000", "--wait-timeout", "200ms", "echo", "started")
		r.Exits(125)
		rig.InOrder(t, r.Event("start_failed").Hint, "raise --wait-timeout")
		r.Err.Lacks("--check-timeout")
	})
	parallel(t, "is run less and less often", func(t *testing.T) {
		dir := rig.Dir(t)
		output(t, rig.Spec{Dir: dir, Args: flags{"--wait-for", `exec:sh -c 'date +%s%N >> tries; test $(wc -l < tries) = 4'`, "true"}})
		tries := words(rig.ReadFile(t, dir+"/tries"))
		third, _ := strconv.ParseInt(tries[2], 10, 64)
		fourth, _ := strconv.ParseInt(tries[3], 10, 64)
		if gap := time.Duration(fourth - third); gap < time.Second {
			t.Errorf("the fourth try came %s after the third", gap)
		}
	})
}

func TestSetupHookIsAUnitOfWork(t *testing.T) {
	t.Parallel()
	rig.NeedRoot(t)
	for _, flag := range words("--pre-start --setup") {
		stopIn := func(t *testing.T, timeout, hook string) *rig.Run {
			r := rig.Start(t, rig.Spec{Dir: "/", Args: with(flags{"-u", "4321", "--timeout", timeout, flag, hook, flag, "echo started"}, "echo", "started")})
			r.Out.Await("migrating")
			r.Signal(syscall.SIGTERM)
			r.Event("shutdown_requested")
			return r
		}
		for name, hook := range map[string]string{
			"a program": "sh -c 'echo migrating; exec head -n1'",
			"a script":  `sh -c 'echo migrating; head -n1 > /dev/null; sleep 0.1 && echo migrated'`,
		} {
			parallel(t, flag+" lets finish "+name, func(t *testing.T) {
				r := stopIn(t, "1m", hook)
				time.Sleep(300 * time.Millisecond) // for a signal that must not come
				r.Tell("migrated")
				r.Exits(143)
				rig.Equal(t, "output", r.Out.String(), "migrating\nmigrated\n")
				rig.Equal(t, "outcome", r.Event("shutdown_complete").Outcome, "clean")
			})
		}
		parallel(t, flag+" until half-way through the grace period", func(t *testing.T) {
			r := stopIn(t, "2s", "sh -c 'echo migrating; exec head -n1'")
			r.Exits(143)
			r.Out.Lacks("started")
			rig.Equal(t, "outcome", r.Event("shutdown_complete").Outcome, "cut")
		})
		parallel(t, flag+" in Go with no handler of its own", func(t *testing.T) {
			r := stopIn(t, "1m", "sh -c 'puppet obey | sed -u s/obeying/migrating/; echo migrated'")
			r.Tell("exit 0")
			r.Exits(143)
			r.Out.Has("migrated")
		})
		parallel(t, flag+" whose command is cut", func(t *testing.T) {
			r := stopIn(t, "2s", "sh -c 'echo migrating; head -n1; echo migrated'")
			r.Exits(143)
			rig.Equal(t, "outcome", r.Event("shutdown_complete").Outcome, "cut")
		})
		parallel(t, flag+" that fails meanwhile", func(t *testing.T) {
			r := stopIn(t, "1m", "sh -c 'echo migrating; read x; exit 9'")
			r.Tell("")
			r.Exits(143)
			rig.Equal(t, "outcome", r.Event("shutdown_complete").Outcome, "failed")
		})
	}
}

func TestSetupHookDaemonIsNotTheServiceAfterTheDrop(t *testing.T) {
	t.Parallel()
	rig.NeedRoot(t)
	const daemon = "sh -c 'setsid sleep 1000 > /dev/null 2>&1 &'"
	r := rig.Start(t, rig.Spec{Dir: "/", Args: with(flags{"-u", "4321", "--follow-daemon", "--pre-start", daemon}, "sh", "-c", "puppet worker -drain 0s &")})
	r.Out.Await("worker ready")
	r.Event("daemon_followed")
	r.Stops(0)
	rig.Equal(t, "processes followed", len(r.Events("daemon_followed")), 1)
}
