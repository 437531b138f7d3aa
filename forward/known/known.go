// Package known is the one table of programs that drainit treats by name.
package known

import (
	"syscall"
	"time"

	"github.com/drainit/drainit/internal/sigset"
)

// Kind is what a program is to a stop.
type Kind int

// The kinds. docs/architecture.md defines the words.
const (
	Other Kind = iota
	Shell
	Launcher
	Spawner // it starts one job after another, like a shell's loop
	Idler
	Server
)

// Program is one row of the table.
type Program struct {
	Kind Kind
	// Names are matched less any version at the end. A Script row also matches
	// the file or module that an interpreter runs.
	Names  []string
	Script bool
	// With, unless empty, is an argument that it must have, and Without a text that none may contain.
	With, Without string
	// Title, unless empty, is a text that it writes over its first argument.
	Title string

	// Manages means that its children do the work, and that it kills those which take too long.
	Manages bool
	// OwnScript means that a launcher runs its command through a script of its own.
	OwnScript bool
	// Unwatched means that it stops and continues its descendants itself.
	Unwatched bool
	// ActsWithin is how long a manager may sleep on its signal before it signals its children.
	ActsWithin time.Duration

	// Stop is the signal that it gets in place of the one requested.
	Stop syscall.Signal
	// Then follows at three quarters of the window, and loses nothing.
	Then syscall.Signal
	// Certain means that no other signal follows Stop, and Quiet that none does
	// early, though nothing outside the program shows that it is stopping.
	Certain, Quiet bool
	// CutsRequests means that it handles its stop signal, but does not finish its requests.
	CutsRequests bool
	// Reraises means that it finishes its work and then ends itself with the signal.
	Reraises bool
	// Feigns is a signal for which it shows a handler, and of which it dies all the same.
	Feigns syscall.Signal
	// StopCode is an exit code that means no more than that it was stopped.
	StopCode int
}

// ImageSignals are the STOPSIGNALs that an image inherits from a server's.
var ImageSignals = sigset.Of(syscall.SIGQUIT, syscall.SIGWINCH, syscall.SIGUSR1)

type names = []string

// The comment on a server is its source.
var table = []Program{
	{Kind: Idler, Names: names{"sleep", "tail", "pause"}},
	{Kind: Spawner, Names: names{"cron", "crond", "CRON", "xargs", "find"}},

	{Kind: Launcher, Names: names{"su", "runuser", "sudo", "script", "timeout", "flock", "time", "micromamba", "mamba"}},
	{Kind: Launcher, Names: names{"tini", "tini-static", "docker-init", "catatonit"}},
	{Kind: Launcher, Names: names{"dumb-init"}, Without: "-r"}, // with --rewrite, it knows better
	{Kind: Launcher, Names: names{"npm", "npm-cli", "npx", "npx-cli", "yarn", "yarnpkg", "pnpm"}, Script: true},
	{Kind: Launcher, Names: names{"conda"}, Script: true, OwnScript: true},
	{Kind: Launcher, Names: names{"java"}, With: "org.codehaus.plexus.classworlds.launcher.Launcher"}, // mvn

	{Names: names{"drainit"}, Unwatched: true},
	{Names: names{"make"}, Stop: syscall.SIGTERM, Certain: true}, // it passes on no other
	// runforever in its supervisord.py, which looks for signals once a second
	// It takes one signal a second, and the freeze has sent it a SIGCHLD first.
	{Names: names{"supervisord"}, Script: true, Manages: true, ActsWithin: 2500 * time.Millisecond},

	// nginx.org/en/docs/control.html
	{Kind: Server, Names: names{"nginx", "nginx-debug", "openresty"}, Stop: syscall.SIGQUIT},
	// php-fpm(8), and process_control_timeout in php-fpm.conf, whose default of 0 cuts requests
	{Kind: Server, Names: names{"php-fpm"}, Stop: syscall.SIGQUIT, CutsRequests: true},
	// httpd.apache.org/docs/2.4/stopping.html
	{Kind: Server, Names: names{"httpd", "apache"}, Stop: syscall.SIGWINCH},
	// HAProxy's management guide, "Stopping and restarting HAProxy"
	{Kind: Server, Names: names{"haproxy"}, Stop: syscall.SIGUSR1},
	// uWSGI's "Managing the uWSGI server": in 2.0, TERM reloads
	{Kind: Server, Names: names{"uwsgi", "uwsgi-core", "uwsgi_python"}, Without: "gracefully_kill_them_all",
		Stop: syscall.SIGINT, Certain: true, CutsRequests: true, StopCode: 30},
	// gunicorn's "Signal Handling": INT is its quick shutdown
	{Kind: Server, Names: names{"gunicorn"}, Script: true, Stop: syscall.SIGTERM, Certain: true},
	// unicorn's SIGNALS file
	{Kind: Server, Names: names{"unicorn", "unicorn_rails"}, Title: " master", Stop: syscall.SIGQUIT},
	// Resque's README, "Signals"
	{Kind: Server, Names: names{"resque-"}, Stop: syscall.SIGQUIT, Quiet: true},
	// GitLab Runner's commands, "Signals"
	{Kind: Server, Names: names{"gitlab-runner"}, Stop: syscall.SIGQUIT, Quiet: true},
	// pgbouncer(1), "Signals"
	{Kind: Server, Names: names{"pgbouncer"}, Stop: syscall.SIGINT, Quiet: true},
	// PostgreSQL's manual, "Shutting Down the Server": TERM waits even for an idle client
	{Kind: Server, Names: names{"postgres", "postmaster"}, Then: syscall.SIGINT},
	// unloadDelay in Tomcat's Context reference, which allows a request 2 s
	{Kind: Server, Names: names{"java"}, With: "org.apache.catalina.startup.Bootstrap", CutsRequests: true},
	// Observed: once it has served a request it shows a handler, and still dies of the signal
	{Kind: Server, Names: names{"php"}, With: "-S", CutsRequests: true, Feigns: syscall.SIGQUIT},
	// zend_signal.c in PHP's source. QUIT is the STOPSIGNAL of the php:fpm image
	{Names: names{"php"}, Feigns: syscall.SIGQUIT},
	// capture_signals in uvicorn's server.py
	{Kind: Server, Names: names{"uvicorn"}, Script: true, Reraises: true},
}
