package e2e

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/drainit/drainit/test/rig"
)

// output runs drainit to a clean exit and returns its stdout.
func output(t *testing.T, spec rig.Spec) string {
	t.Helper()
	r := rig.Start(t, spec)
	r.Exits(0)
	return r.Out.String()
}

func TestStartEnvironmentInOrder(t *testing.T) {
	t.Parallel()
	dir := rig.Dir(t)
	rig.WriteFile(t, dir, "a.env", "\uFEFF# saved on Windows\r\nexport A = pa$SWORD#1\r\nB=file\r\nKEY=\"one\r\ntwo\"\r\n", 0o600)
	rig.WriteFile(t, dir, "secret", "s3cr3t $x\r\n\n", 0o600)
	r := rig.Start(t, rig.Spec{Dir: dir, Env: flags{"A=inherited", "KEPT=1"}, Args: with(flags{
		"-v", "--env", "B=first", "--env-file", "a.env", "--env", "C=${B}-${UNSET:-default}-$B", "--env", "PW_FILE=secret",
		"--secret", "PW", "--secret", "ABSENT",
	}, "env")})
	r.Exits(0)
	_, got, _ := strings.Cut(r.Out.String(), "\n") // after PATH
	rig.Equal(t, "environment", got, "KEPT=1\nA=pa$SWORD#1\nB=file\nKEY=one\ntwo\nC=file-default-$B\nPW=s3cr3t $x\n")
	r.Err.Lacks("s3cr3t", "SWORD")
}

func TestStartExpandKeepsAValueOneArgument(t *testing.T) {
	t.Parallel()
	spec := rig.Spec{Env: flags{"V=a b; $(c)"}, Args: flags{"--expand", "printf", "[%s]", "$V", ":${PORT:-8080}", "$$V", "5$"}}
	rig.Equal(t, "arguments", output(t, spec), "[a b; $(c)][:8080][$V][5$]")
	spec.Args = spec.Args[1:]
	rig.Equal(t, "arguments without --expand", output(t, spec), "[$V][:${PORT:-8080}][$$V][5$]")
}

func TestStartWaitsForDependencies(t *testing.T) {
	t.Parallel()
	port, database, dir := rig.Port(), rig.Port(), rig.Dir(t)
	r := rig.Start(t, rig.Spec{Dir: dir, Args: with(flags{
		"--health-addr", port, "--env", "DB=" + database, "--wait-for", "tcp://localhost:${DB}", "--wait-for", "file:flag",
	}, "echo", "started")})
	rig.InOrder(t, r.Event("waiting_for").Message, "tcp://localhost:${DB} (", "file:flag (")
	r.Err.Await("(connection refused)")
	endpoints(t, port, 503, 200, 503)
	rig.Equal(t, "reason", rig.Get(port, "/ready").Body, "starting: waiting for dependencies\n")
	rig.WriteFile(t, dir, "flag", "", 0o644)
	r.Event("dependency_ready")
	r.Out.Lacks("started")
	order(obeying(t, rig.Spec{}), "listen tcp :"+database)
	r.Exits(0)
	r.Out.Has("started")
}

func TestStartResolvesNames(t *testing.T) {
	t.Parallel()
	port, dir := rig.Port(), rig.Dir(t)
	order(obeying(t, rig.Spec{}), "listen tcp 127.0.0.9:"+port)
	hosts := rig.WriteFile(t, dir, "hosts", "127.0.0.8 db\n127.0.0.9 db\n", 0o644)
	rig.Equal(t, "output", output(t, rig.Spec{Program: "sh", Args: flags{"-c",
		"mount --bind " + hosts + " /etc/hosts && exec drainit --wait-for tcp://DB:" + port + " echo started"}}), "started\n")
}

func TestStartPreStartHooks(t *testing.T) {
	t.Parallel()
	dir := rig.Dir(t)
	rig.WriteFile(t, dir, "init.d/20-second", "#!/bin/sh\necho \"second $FIRST\"\necho \"PATH=$PWD/bin:$PATH\" >> $DRAINIT_EXPORT\n", 0o755)
	rig.WriteFile(t, dir, "init.d/10-first", "echo \"first: $DRAINIT_COMMAND\"\nsh -c 'echo FIRST=exported >> $DRAINIT_EXPORT'\n", 0o755)
	rig.WriteFile(t, dir, "init.d/README", "not a hook", 0o644)
	rig.WriteFile(t, dir, "init.d/.hidden", "echo hidden", 0o755)
	rig.WriteFile(t, dir, "bin/service", "#!/bin/sh\necho \"service $FIRST ${DRAINIT_EXPORT-}\"", 0o755)
	for _, setup := range []rig.Setup{{ReadOnly: true}, {Proc: rig.NoProc}} {
		r := rig.Start(t, rig.Spec{Setup: setup, Dir: dir, Args: with(
			flags{"--pre-start", "echo 'a  b'", "--pre-start", "init.d"}, "service", "it's")})
		r.Exits(0)
		rig.Equal(t, "output", r.Out.String(), "a  b\nfirst: service 'it'\\''s'\nsecond exported\nservice exported \n")
		r.Err.Has("skipping init.d/README")
	}
}

func TestStartIsStoppedAtOnce(t *testing.T) {
	t.Parallel()
	parallel(t, "in a hook", func(t *testing.T) {
		r := rig.Drain(t, "--drain-delay", "1h", "--stop-signal", "WINCH", "--pre-start", "sh -c 'puppet worker -drain 50ms; :'",
			"--pre-start", "echo started", "--post-stop", "echo started", "echo", "started")
		r.Out.Await("worker ready")
		r.Stops(143)
		r.Out.Has("worker done")
		r.Out.Lacks("started")
	})
	parallel(t, "in a wait", func(t *testing.T) {
		r := rig.Drain(t, "--wait-timeout", "none", "--wait-for", "exec:sleep 1000", "echo", "started")
		awaitProcess(t, r, "sleep")
		r.Signal(syscall.SIGINT)
		r.Exits(130)
		r.Out.Lacks("started")
	})
}

func TestStartRefusals(t *testing.T) {
	t.Parallel()
	dir := rig.Dir(t)
	rig.WriteFile(t, dir, "bad.env", "A=1\nthe-password\n", 0o644)
	rig.WriteFile(t, dir, "big", strings.Repeat("x", 1<<20+1), 0o644)
	rig.WriteFile(t, dir, "long", strings.Repeat("x", 200_000), 0o644)
	for _, c := range []struct {
		flags flags
		code  int
		says  string
	}{
		{flags{"--env-file", "missing"}, 125, "env file missing: no such file"},
		{flags{"--env-file", "bad.env"}, 125, "bad.env: line 2: it has no ="},
		{flags{"--env-file", "big"}, 125, "limit of 1 MiB"},
		{flags{"--env-file", "/dev/zero"}, 125, "limit of 1 MiB"},
		{flags{"--env-file", "."}, 125, "is a directory"},
		{flags{"--env", "A=${UNSET}"}, 125, "UNSET is not set"},
		{flags{"--env", "S_FILE=big", "--secret", "S"}, 125, "limit of 1 MiB"},
		{flags{"--env", "S_FILE=long", "--secret", "S"}, 125, "limit of 128 KiB"},
		{flags{"--env", "S_FILE=missing", "--secret", "S"}, 125, "S_FILE names missing"},
		{flags{"--env", "S_FILE=long", "--env", "S=the-password", "--secret", "S"}, 125, "both S and S_FILE"},
		{flags{"--expand"}, 125, "UNSET is not set"},
		{flags{"--user", "no-such-user"}, 125, "cannot find the user no-such-user"},
		{flags{"--user", "no-such-user", "--wait-for", "file:never"}, 125, "cannot find the user"},
		{flags{"--user", "0:no-such-group"}, 125, "cannot find the group"},
		{flags{"--chdir", "missing"}, 125, "cannot enter the directory missing"},
		{flags{"--wait-for", "tcp://localhost:1", "--wait-timeout", "100ms"}, 125, "gave up after 100ms waiting for tcp://localhost:1"},
		{flags{"--wait-for", "tcp://${HOST}:1"}, 125, "HOST is not set"},
		{flags{"--health-addr", "19999", "--env", "P=the-password", "--ready-check", "tcp://x:${P}"}, 125, "the port is not a number"},
		{flags{"--pre-start", "sh -c 'sleep 1000 & exit 9'"}, 9, "exited with code 9"},
		{flags{"-e", "9", "--pre-start", "sh -c 'exit 9'"}, 9, "exited with code 9"},
		{flags{"--pre-start", "./missing"}, 127, "cannot run ./missing"},
		{flags{"--pre-start", "sh -c 'echo the-password > $DRAINIT_EXPORT'"}, 125, "$DRAINIT_EXPORT: line 1"},
	} {
		parallel(t, strings.Join(c.flags, " "), func(t *testing.T) {
			r := rig.Start(t, rig.Spec{Dir: dir, Args: with(c.flags, "echo", "started", "$UNSET")})
			r.Exits(c.code)
			rig.InOrder(t, r.Event("start_failed").Message, c.says)
			r.Out.Lacks("started")
			r.Err.Lacks("the-password")
		})
	}
}

func TestStartDirectoryAndUmask(t *testing.T) {
	t.Parallel()
	dir := rig.Dir(t)
	rig.WriteFile(t, dir, "app/run", "#!/bin/sh\npwd; umask", 0o755)
	got := output(t, rig.Spec{Dir: dir, Args: with(flags{"--pre-start", "pwd", "--chdir", "app", "--umask", "027", "--post-stop", "./run"}, "./run")})
	rig.Equal(t, "output", got, dir+"\n"+strings.Repeat(dir+"/app\n0027\n", 2))
}

func TestStartExplainsACommandThatCannotRun(t *testing.T) {
	t.Parallel()
	dir := rig.Dir(t)
	dynamic := rig.ReadFile(t, rig.Need(t, "true"))
	for name, text := range map[string]string{
		"crlf": "#!/bin/sh\r\necho\r\n", "crlf-env": "#!/usr/bin/env sh\r\necho\r\n", "crlf-option": "#!/bin/sh -e\r\necho\r\n",
		"bom": "\uFEFF#!/bin/sh\necho\n", "utf16": "\xff\xfe#\x00!\x00", "interpreter": "#!/bin/absent -x\n", "windows": "MZ\x90\x00\x03",
		"loader": strings.Replace(dynamic, "/ld-", "/xx-", 1), "via-loader": "#!" + dir + "/loader\n",
		"foreign": dynamic[:18] + "\x2b\x00" + dynamic[20:], // SPARC, which no binfmt_misc rule for this word order takes
	} {
		rig.WriteFile(t, dir, name, text, 0o755)
	}
	rig.WriteFile(t, dir, "plain", "#!/bin/sh\n", 0o644)
	rig.Must(t, os.Symlink("nowhere", filepath.Join(dir, "link")))
	for command, want := range map[string]struct {
		code      int
		says, fix string
	}{
		"./crlf":        {126, "carriage return", "eol=lf"},
		"./crlf-env":    {126, "carriage return", "eol=lf"},
		"./crlf-option": {126, "carriage return", "eol=lf"},
		"./bom":         {126, "byte order mark", "without a BOM"},
		"./utf16":       {126, "UTF-16", "UTF-8"},
		"./interpreter": {126, "/bin/absent does not exist", "#!"},
		"./loader":      {126, "/xx-", "statically"},
		"./via-loader":  {126, "ELF loader", "statically"},
		"./foreign":     {126, "ELF machine 43, and this machine is " + runtime.GOARCH, "--platform"},
		"./windows":     {126, "not a Linux program", "for Linux"},
		"./plain":       {126, "no execute permission", "chmod +x"},
		"/etc":          {126, "is a directory", "inside it"},
		"./link":        {127, "symbolic link", "target"},
		"crlf":          {127, "not found in PATH", "./crlf"},
		"npm start":     {127, "one word", `["npm", "start"]`},
		"true\r":        {127, "carriage return", "LF"},
		"":              {127, "empty", "variable"},
	} {
		parallel(t, command, func(t *testing.T) {
			r := rig.Start(t, rig.Spec{Dir: dir, Args: with(nil, command)})
			r.Exits(want.code)
			e := r.Event("start_failed")
			rig.InOrder(t, e.Message, want.says)
			rig.InOrder(t, e.Hint, want.fix)
		})
	}
}

func TestStartExplainsALinkThatTheUserCannotFollow(t *testing.T) {
	t.Parallel()
	rig.NeedRoot(t)
	dir := rig.Dir(t)
	rig.Must(t, os.Symlink(rig.WriteFile(t, dir, "private/real", "#!/bin/sh\n", 0o755), dir+"/tool"))
	rig.Must(t, os.Chmod(dir+"/private", 0o700))
	r := rig.Start(t, rig.Spec{Dir: "/", Args: flags{"--env", "PATH=" + dir, "--user", "4321", "tool"}})
	r.Exits(126)
	r.Err.Has("permission denied", "its directories")
}

func TestStartRunsTextWithNoInterpreterLineUnderSh(t *testing.T) {
	t.Parallel()
	script := rig.WriteFile(t, rig.Dir(t), "script", `echo "$0 $1"`, 0o755)
	rig.Equal(t, "output", output(t, rig.Spec{Args: flags{script, "a b"}}), script+" a b\n")
}
