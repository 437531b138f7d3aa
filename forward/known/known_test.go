package known

import (
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/drainit/drainit/internal/clock"
)

// identify reads "COMM: ARG|ARG".
func identify(text string, launchers ...string) Identity {
	name, args, _ := strings.Cut(text, "= ")
	return Identify(Seen{Name: name, Args: strings.Split(args, "|")}, launchers)
}

func TestKinds(t *testing.T) {
	for want, processes := range map[Kind][]string{
		Shell: {"start.sh= /bin/sh|./start.sh", "bash= -bash", "busybox= /bin/busybox|sh|-c|x", "nginx= /bin/sh|/usr/bin/nginx", "mvn= /bin/sh|/usr/bin/mvn"},
		Launcher: {
			"su= su|app|-c|x", "npm start= npm start||", "npm run worker:= npm run worker:prod", "node= node|/usr/lib/yarn/bin/yarn.js|start",
			"node= /usr/bin/node|--no-warnings|/x/pnpm.cjs|start", "conda= /opt/conda/bin/python3.12|/opt/conda/bin/conda|run",
			"java= java|-classpath|x|org.codehaus.plexus.classworlds.launcher.Launcher|exec:exec",
		},
		Spawner: {"cron= cron|-f", "cron= /usr/sbin/CRON|-f", "xargs= xargs|-P|2", "busybox= busybox|crond|-f"},
		Idler:   {"sleep= sleep|infinity", "tail= /usr/bin/tail|-f|/dev/null", "sleep= "},
		Other: {
			"script= python3|./script", "node= node|timeout.js", "python3= python3|time.py", "java= java|-jar|app.jar", "sleep= perl|/app/sleep",
			"unicorn= ./unicorn", "uwsgi= uwsgi|--hook-master-start|unix_signal:15 gracefully_kill_them_all", "php= php|artisan|queue:work",
		},
	} {
		for _, p := range processes {
			if got := identify(p).Kind; got != want {
				t.Errorf("%s: kind %d, want %d", p, got, want)
			}
		}
	}
}

func TestEveryServerHasItsRow(t *testing.T) {
	const quit, interrupt = syscall.SIGQUIT, syscall.SIGINT
	for p, want := range map[string]syscall.Signal{
		"nginx= nginx: master process /usr/sbin/nginx -g daemon off;": quit, "openresty= /usr/local/openresty/bin/openresty": quit,
		"php-fpm8.2= php-fpm: master process (/etc/php.conf)": quit, "apache2= apache2|-DFOREGROUND": syscall.SIGWINCH,
		"haproxy= haproxy|-W": syscall.SIGUSR1, "uwsgi_python311= uwsgi_python311|--master": interrupt,
		"python3= python3|-m|gunicorn|app:app": syscall.SIGTERM, "gunicorn: maste= gunicorn: master [app]": syscall.SIGTERM,
		"bundle= unicorn_rails master -c x": quit, "ruby= resque-2.6.0: Waiting for mail": quit, "gitlab-runner= gitlab-runner|run": quit,
		"pgbouncer= pgbouncer|x.ini": interrupt, "postgres= postgres|-D|/data": 0, "php8.2= php8.2|-S|:80": 0,
		"java= java|-cp|x|org.apache.catalina.startup.Bootstrap|start": 0, "uvicorn= /venv/bin/python|/venv/bin/uvicorn|app:app": 0,
	} {
		if id := identify(p); id.Kind != Server || id.Stop != want {
			t.Errorf("%s: got %+v", p, id.Program)
		}
	}
}

func TestANamedLauncher(t *testing.T) {
	for p, want := range map[string]bool{
		"doppler= /usr/bin/doppler|run": true, "python3= python3|/app/launch.py": true, "launch= /bin/bash|./launch": true, "worker= worker|launch": false,
	} {
		if got := identify(p, "doppler", "launch").Kind == Launcher; got != want {
			t.Errorf("%s: %v", p, got)
		}
	}
}

func TestOneCommand(t *testing.T) {
	for script, want := range map[string]bool{
		"worker": true, "A=1 worker --x >log 2>&1\n": true, `node -e 'a; b && $(c)'`: true, `echo "a; b"`: true, `a\;b`: true, `"$@"`: true, "worker;": true,
		"a; b": false, "a && b": false, "a &": false, "a\nb": false, "(a)": false, `a "$(b)"`: false, "a `b`": false, ". ./run.sh": false, "eval $X": false,
		`a "it's"; b`: false,
	} {
		if got := Identify(Seen{Name: "sh", Args: []string{"sh", "-ec", script}}, nil).RunsOneCommand(); got != want {
			t.Errorf("%q: %v", script, got)
		}
	}
	if identify("sh= sh|script.sh|-c|x").RunsOneCommand() || !identify("bash= bash|-o|pipefail|-c|x").RunsOneCommand() {
		t.Error("-c counts only among the shell's own options")
	}
}

func TestLengthOfAnIdler(t *testing.T) {
	for p, want := range map[string]time.Duration{
		"sleep|0.5": 500 * time.Millisecond, "sleep|1m|30s": 90 * time.Second, "sleep|infinity": clock.Never, "sleep|nan": clock.Never, "sleep|99999d": clock.Never,
		"sleep": 0, "pause": clock.Never, "tail|-n|5|file": 0, "tail|--quiet": 0, "tail|-f|log": clock.Never, "tail|-Fn0|log": clock.Never, "tail|log|--follow=name": clock.Never,
	} {
		if got := identify("x= " + p).Length(); got != want {
			t.Errorf("%s: %v", p, got)
		}
	}
}
