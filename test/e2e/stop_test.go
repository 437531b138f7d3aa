package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/drainit/drainit/test/rig"
)

func TestStopLadder(t *testing.T) {
	t.Parallel()
	for _, command := range []string{"exec puppet signals USR2", "puppet signals USR2; :"} {
		r := rig.Start(t, rig.Spec{Env: flags{"DRAINIT_STOP_SIGNAL=term\r\nHUP@500ms\r\n\r\nusr2@1\r\n"}, Args: flags{"sh", "-c", command}})
		r.Out.Await("listening")
		r.Signal(syscall.SIGTERM)
		r.Wait()
		r.Out.Has("got TERM", "got HUP", "got USR2")
		if elapsed := r.Event("shutdown_complete").Elapsed; elapsed < 1000 {
			t.Fatalf("the last step came after %d ms", elapsed)
		}
	}
}

func TestStopCommand(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		flags flags
		gets  string
	}{
		"replaces the signal":   {flags{"--stop-command", "sh -c 'kill -USR2 $DRAINIT_SERVICE_PID'"}, "got USR2.\n"},
		"fails":                 {flags{"--stop-command", "false"}, "got TERM.\n"},
		"is missing":            {flags{"--stop-command", "/missing"}, "got TERM.\n"},
		"hangs":                 {flags{"--stop-command", "sleep 1000", "--hook-timeout", "100ms"}, "got TERM.\n"},
		"is followed by a step": {flags{"--stop-command", "true", "--stop-signal", "USR2@100ms"}, "got USR2.\n"},
	} {
		parallel(t, name, func(t *testing.T) {
			r := listener(t, c.flags, "TERM", "USR2")
			r.Stops(0)
			rig.Equal(t, "signals", stopSignals(r), "listening\n"+c.gets)
		})
	}
}

func TestStopStdin(t *testing.T) {
	t.Parallel()
	parallel(t, "after the user's own input", func(t *testing.T) {
		r := obeying(t, rig.Spec{Args: flags{"--stop-stdin", "exit 4"}})
		rig.Equal(t, "relayed", order(r, "env PATH") != "", true)
		_, err := r.Stdin.Write([]byte("env PATH\nhalf a line"))
		rig.Must(t, err)
		rig.Must(t, r.Stdin.Close())
		r.Out.AwaitCount("env: ", 2)
		r.Stops(4)
		r.Err.Lacks("stop_signal_sent")
	})
	parallel(t, "closed", func(t *testing.T) {
		r := rig.Drain(t, "--stop-stdin", "quit", "sh", "-c", "exec puppet signals TERM <&-")
		r.Out.Await("listening")
		r.Stops(0)
		r.Err.Has("closed its standard input")
	})
	parallel(t, "never read", func(t *testing.T) {
		listener(t, flags{"--stop-stdin", "quit", "--hook-timeout", "100ms"}, "TERM").Stops(0)
	})
	parallel(t, "from a terminal", func(t *testing.T) {
		s := onTerminal(t, rig.Spec{Args: flags{"--stop-stdin", "exit 4", "puppet", "obey"}})
		s.press("env TERM\n")
		s.screen.Await("env: dumb")
		s.press(ctrlC)
		s.Exits(4)
	})
}

func TestStopHooks(t *testing.T) {
	t.Parallel()
	const post = "sh -c 'echo post $DRAINIT_EXIT_CODE; exit 1'"
	parallel(t, "in order", func(t *testing.T) {
		r := rig.Drain(t, "--pre-stop", "sh -c 'sleep 0.1; echo pre; exit 1'", "--post-stop", post, "puppet", "worker", "-drain", "10ms", "-exit", "3")
		r.Out.Await("worker ready")
		r.Stops(3)
		r.Out.Has("pre", "worker got TERM", "worker done", "post 3")
		rig.Equal(t, "failures logged", len(r.Events("hook_failed")), 2)
	})
	parallel(t, "that hang", func(t *testing.T) {
		r := listener(t, flags{"--pre-stop", "sh -c 'sleep 1000; :'", "--post-stop", "sleep 1000", "--hook-timeout", "100ms"}, "TERM")
		r.Stops(0)
		rig.Equal(t, "failures logged", len(r.Events("hook_failed")), 2)
	})
	parallel(t, "after SIGKILL", func(t *testing.T) {
		r := listener(t, flags{"-t", "100ms", "--post-stop", "sh -c 'sleep 0.3; echo post $DRAINIT_EXIT_CODE'"})
		r.Stops(137)
		r.Out.Has("post 137")
	})
	parallel(t, "after the service's own exit", func(t *testing.T) {
		rig.Equal(t, "output", output(t, rig.Spec{NotPID1: true, Args: flags{"--pre-stop", "echo pre", "--post-stop", post, "true"}}), "post 0\n")
	})
}

const daemonize = "(puppet worker -setsid -drain 50ms -exit 3 &) ; read go; exit 0"

func TestStopFollowsADaemon(t *testing.T) {
	t.Parallel()
	for name, setup := range map[string]rig.Setup{"with /proc": {}, "without": {Proc: rig.NoProc}} {
		parallel(t, name, func(t *testing.T) {
			port := rig.Port()
			r := rig.Start(t, rig.Spec{Setup: setup, Args: flags{"-v", "--health-addr", port, "--follow-daemon", "sh", "-c", daemonize}})
			r.Out.Await("worker ready")
			r.Tell("")
			r.Event("process_exited")
			endpoints(t, port, 200, 200, 200)
			r.Out.Lacks("worker got")
			r.Stops(3)
			r.Out.Has("worker got TERM", "worker done")
		})
	}
}

func TestStopOfAFollowedDaemonByItself(t *testing.T) {
	t.Parallel()
	r := rig.Drain(t, "--follow-daemon", "sh", "-c", "sleep 1000 & exec 3<&0; puppet obey <&3 &")
	r.Err.AwaitCount("daemon_followed", 2)
	r.Tell("exit 6")
	r.Exits(6)
	rig.Drain(t, "--follow-daemon", "true").Exits(0)
	rig.Drain(t, "--follow-daemon", "sh", "-c", "sleep 1000 & exit 2").Exits(2)
}

func TestStopOfAnUnfollowedDaemonNamesTheFlag(t *testing.T) {
	t.Parallel()
	r := rig.Drain(t, "sh", "-c", daemonize)
	r.Out.Await("worker ready")
	r.Tell("")
	r.Exits(0)
	rig.InOrder(t, r.Event("daemon_left").Hint, "--follow-daemon")
}

// test/real has the real servers. Here the puppet goes by their names.
func TestStopServersGetTheirGracefulSignal(t *testing.T) {
	t.Parallel()
	dir := rig.Dir(t)
	for server, sig := range map[string]syscall.Signal{
		"nginx": syscall.SIGQUIT, "php-fpm8.2": syscall.SIGQUIT, "apache2": syscall.SIGWINCH, "httpd": syscall.SIGWINCH, "haproxy": syscall.SIGUSR1,
	} {
		path := filepath.Join(dir, server)
		rig.Must(t, os.Symlink(rig.Puppet(), path))
		run := path + " signals QUIT WINCH USR1 TERM"
		for way, c := range map[string]struct {
			flags         flags
			script        string
			request, gets syscall.Signal
		}{
			"exec":                 {nil, "exec " + run, syscall.SIGTERM, sig},
			"child":                {nil, run + "; :", syscall.SIGTERM, sig},
			"group":                {flags{"-g"}, run + "; :", syscall.SIGTERM, sig},
			"STOPSIGNAL":           {nil, "exec " + run, sig, sig},
			"STOPSIGNAL and child": {nil, "sleep 1000 & " + run + "; :", sig, sig},
			"--stop-signal":        {flags{"--stop-signal", "TERM"}, "exec " + run, syscall.SIGTERM, syscall.SIGTERM},
			"--rewrite":            {flags{"-r", "TERM:TERM"}, "exec " + run, syscall.SIGTERM, syscall.SIGTERM},
		} {
			parallel(t, server+"/"+way, func(t *testing.T) {
				r := rig.Drain(t, with(c.flags, "sh", "-c", c.script)...)
				r.Out.Await("listening")
				r.Signal(c.request)
				r.Wait()
				r.Event("shutdown_requested")
				rig.Equal(t, "signals", stopSignals(r), "listening\n"+got(c.gets))
			})
		}
	}
}

func TestStopNoticesAnExecIntoAServer(t *testing.T) {
	t.Parallel()
	haproxy := filepath.Join(rig.Dir(t), "haproxy")
	rig.Must(t, os.Symlink(rig.Puppet(), haproxy))
	port := rig.Port()
	r := obeying(t, rig.Spec{Args: flags{"--health-addr", port}})
	for sent := 1; sent <= 3; sent++ { // drainit learns to pass it straight on
		r.Signal(syscall.SIGUSR1)
		rig.Eventually(t, "the signal to be forwarded", func() bool { return metric(port, "drainit_signals_forwarded_total") == sent })
	}
	order(r, "env PATH") // by now the last one has been handled, and cannot end the exec
	r.Tell("exec " + haproxy + " signals QUIT")
	r.Out.Await("listening")
	r.Signal(syscall.SIGUSR1)
	rig.Equal(t, "request", r.Event("shutdown_requested").Signal, "SIGUSR1")
}

func TestStopOfANamesakeWithNoSuchHandler(t *testing.T) {
	t.Parallel()
	httpd := rig.WriteFile(t, rig.Dir(t), "httpd", "#!/bin/sh\necho ready; read never", 0o755)
	r := rig.Drain(t, httpd)
	r.Out.Await("ready")
	r.Stops(143)
}

func TestStopAutomaticTimeout(t *testing.T) {
	t.Parallel()
	for variables, want := range map[string]int{
		"": 0, "K_SERVICE=s": 9500, "CLOUD_RUN_JOB=j": 9500, "CLOUD_RUN_WORKER_POOL=p": 9500, "K_SERVICE=s KUBERNETES_SERVICE_HOST=h": 0,
		"K_SERVICE=s DRAINIT_TIMEOUT=3": 3000,
	} {
		r := obeying(t, rig.Spec{Env: strings.Fields(variables)})
		r.Stops(143)
		rig.Equal(t, variables, r.Event("shutdown_requested").Timeout, want)
	}
}

func TestStopOnCloudRunIsLabelledAndWarned(t *testing.T) {
	t.Parallel()
	job := flags{"CLOUD_RUN_JOB=j", "CLOUD_RUN_EXECUTION=j-\"1\n", "CLOUD_RUN_TASK_INDEX=0", "CLOUD_RUN_TASK_ATTEMPT=2"}
	for args, warning := range map[string]string{
		"": "", "-t 7 --post-stop true --hook-timeout 2": "", "-t 25": "--timeout", "-t none": "--timeout",
		"--drain-delay 15": "--drain-delay", "--post-stop true": "--post-stop",
	} {
		// The service outlives the stop signal, so it is there to be told when to leave.
		r := rig.Start(t, rig.Spec{Env: job, Args: with(strings.Fields(args), "sh", "-c", "trap '' TERM; echo ready; read go")})
		r.Out.Await("ready")
		r.Signal(syscall.SIGTERM)
		r.Event("shutdown_requested")
		r.Tell("")
		r.Exits(143) // a job that was interrupted
		said := ""
		for _, e := range r.Events("config_warning") {
			said += strings.Fields(e.Message)[0]
		}
		rig.Equal(t, "warning for "+args, said, warning)
		for _, e := range r.Events("") {
			rig.Equal(t, "labels", e.Labels["execution"]+e.Labels["task_index"]+e.Labels["task_attempt"], "j-\"1\n02")
		}
	}
}

// An exec removes handlers just as a one-shot handler does, and may keep the name.
func TestStopSignalsAnOrphanThatExecutedItsNamesake(t *testing.T) {
	t.Parallel()
	const body = `trap : TERM; trap "exec sh -c \"echo again; sleep 1000\"" USR1; echo ready; while :; do sleep 1000 & wait; done`
	for name, child := range map[string]string{"forked": "(" + body + ")", "executed": "sh -c '" + body + "'"} {
		parallel(t, name, func(t *testing.T) {
			r := rig.Drain(t, "sh", "-c", `trap 'kill -USR1 $!; read go; exit 0' TERM; `+child+` & wait`)
			r.Out.Await("ready")
			r.Signal(syscall.SIGTERM)
			r.Out.Await("again")
			r.Tell("")
			r.Exits(0)
			r.Err.Lacks("stop_signal_spared")
		})
	}
}
