//go:build real

package real

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/drainit/drainit/internal/program"
	"github.com/drainit/drainit/test/rig"
	"github.com/drainit/drainit/test/trees"
)

// recipe returns drainit's arguments from a section of docs/recipes.md, with
// pairs of texts replaced.
func recipe(t *testing.T, section string, replace ...string) []string {
	t.Helper()
	match := regexp.MustCompile(`## ` + section + `\n\n    drainit (.*)`).FindStringSubmatch(rig.ReadFile(t, rig.Source("docs/recipes.md")))
	if match == nil {
		t.Fatalf("no recipe for %s", section)
	}
	args, err := program.Split(strings.NewReplacer(replace...).Replace(match[1]))
	rig.Must(t, err)
	return args
}

// server is one of the four that SIGTERM would cut short.
type server struct {
	section, program, configPath string
	graceful                     syscall.Signal
	// prepare returns the configuration, and a function that begins a slow
	// request and returns another that checks its end.
	prepare func(t *testing.T, dir, port string) (config string, begin func() (finished func()))
}

func finishes(t *testing.T, reply <-chan rig.Reply) func() {
	return func() {
		rig.Equal(t, "reply", rig.Receive(t, "the reply", reply), rig.Reply{Status: 200, Body: "served"})
	}
}

func awaitFile(t *testing.T, dir, name string) {
	t.Helper()
	rig.Eventually(t, name, func() bool {
		found, _ := filepath.Glob(filepath.Join(dir, name))
		return len(found) > 0
	})
}

var servers = []server{
	{"nginx", "nginx", "/etc/nginx/nginx.conf", syscall.SIGQUIT, func(t *testing.T, dir, port string) (string, func() func()) {
		const size = 600_000
		rig.WriteFile(t, dir, "big", strings.Repeat("x", size), 0o644)
		return fmt.Sprintf("pid %[1]s/pid; error_log stderr; events {} http { access_log off; server { listen 127.0.0.1:%[2]s; root %[1]s; limit_rate 200k; } }", dir, port),
			func() func() {
				response, err := http.Get("http://127.0.0.1:" + port + "/big")
				rig.Must(t, err)
				return func() {
					defer response.Body.Close()
					n, err := io.Copy(io.Discard, response.Body)
					rig.Must(t, err)
					rig.Equal(t, "bytes downloaded", n, size)
				}
			}
	}},
	{"Apache httpd", "apache2", "/etc/apache2/apache2.conf", syscall.SIGWINCH, func(t *testing.T, dir, port string) (string, func() func()) {
		rig.WriteFile(t, dir, "slow.cgi", "#!/bin/sh\n: > begun; sleep 2; printf 'Content-Type: text/plain\\n\\nserved'\n", 0o755)
		config := fmt.Sprintf("ServerName test\nServerRoot %[1]s\nDefaultRuntimeDir %[1]s\nPidFile pid\nErrorLog log\nListen 127.0.0.1:%[2]s\nUser nobody\nGroup nogroup\n", dir, port)
		for _, module := range []string{"mpm_prefork", "authz_core", "alias", "cgi"} {
			config += fmt.Sprintf("LoadModule %[1]s_module /usr/lib/apache2/modules/mod_%[1]s.so\n", module)
		}
		return config + "ScriptAlias /slow " + dir + "/slow.cgi\n", func() func() {
			defer awaitFile(t, dir, "begun")
			return finishes(t, rig.GetLater(port, "/slow"))
		}
	}},
	{"HAProxy", "haproxy", "/etc/haproxy/haproxy.cfg", syscall.SIGUSR1, func(t *testing.T, _, port string) (string, func() func()) {
		app := rig.Port()
		backend := rig.Start(t, rig.Spec{Program: "puppet", Args: words{"serve", "127.0.0.1:" + app}})
		backend.Out.Await("serving")
		return haproxyDefaults + "listen web\n bind 127.0.0.1:" + port + "\n server app 127.0.0.1:" + app + "\n", func() func() {
			defer backend.Out.Await("slow request")
			return finishes(t, rig.GetLater(port, "/?wait=2s"))
		}
	}},
	{"php-fpm", "php-fpm8.2", "/etc/php/8.2/fpm/php-fpm.conf", syscall.SIGQUIT, func(t *testing.T, dir, port string) (string, func() func()) {
		// A signal ends PHP's sleep early, so the script watches the clock.
		script := rig.WriteFile(t, dir, "slow.php", `<?php touch("begun"); for ($t = microtime(true); microtime(true) < $t + 2;) usleep(9000); echo "served";`, 0o644)
		return "[global]\nerror_log = " + dir + "/log\nprocess_control_timeout = 30\n[www]\nuser = nobody\ngroup = nogroup\npm = static\npm.max_children = 1\nlisten = 127.0.0.1:" + port + "\n",
			func() func() {
				client := rig.Start(t, rig.Spec{Program: rig.Need(t, "cgi-fcgi"), Args: words{"-bind", "-connect", "127.0.0.1:" + port},
					Env: words{"REQUEST_METHOD=GET", "SCRIPT_FILENAME=" + script}})
				awaitFile(t, dir, "begun")
				return func() { client.Out.Await("served") }
			}
	}},
}

func TestServersFinishASlowRequest(t *testing.T) {
	t.Parallel()
	rig.NeedRoot(t)
	for _, s := range servers {
		for way, c := range map[string]struct {
			script     string
			stopSignal bool
			exit       int
		}{
			"directly":                      {"", false, 0},
			"exec'd by a script":            {`exec "$@"`, false, 0},
			"as a script's child":           {`"$@"; echo over`, false, 143},
			"with the image's STOPSIGNAL":   {"", true, 0},
			"with STOPSIGNAL, as the child": {`"$@"; echo over`, true, 143},
		} {
			t.Run(s.section+"/"+way, func(t *testing.T) {
				t.Parallel()
				rig.Need(t, s.program)
				dir, port := rig.Dir(t), rig.Port()
				config, begin := s.prepare(t, dir, port)
				args := recipe(t, s.section, s.configPath, rig.WriteFile(t, dir, "config", config, 0o644))
				if c.script != "" {
					args = append(words{"sh", "-c", c.script, "sh"}, args[1:]...)
				}
				r := rig.Start(t, rig.Spec{Dir: dir, Args: args})
				awaitPort(t, port)
				if s.program == "haproxy" { // its master discards SIGUSR1 until it has re-executed itself
					r.Err.Await("Loading success")
					rig.Eventually(t, "the master to sleep", func() bool { return trees.Case{}.Settled(r.PID()) })
				}
				finished := begin()
				if c.stopSignal {
					r.Signal(s.graceful)
				} else {
					r.Signal(syscall.SIGTERM)
				}
				finished()
				r.Exits(c.exit)
				r.Event("shutdown_requested")
			})
		}
	}
}

func TestCeleryFinishesItsTask(t *testing.T) {
	t.Parallel()
	rig.Need(t, "/usr/bin/celery")
	dir, port := rig.Dir(t), rig.Port()
	startRedis(t, port)
	rig.WriteFile(t, dir, "tasks.py", `import celery, time
app = celery.Celery(broker="redis://127.0.0.1:`+port+`")
app.conf.worker_concurrency = 1
@app.task(name="slow")
def slow():
    open("begun", "w").close()
    time.sleep(3)
    open("result", "w").write("finished")
`, 0o644)
	r := rig.Start(t, rig.Spec{Dir: dir, Args: recipe(t, "Celery", "celery", "/usr/bin/python3 /usr/bin/celery")})
	run(t, dir, "/usr/bin/python3", "/usr/bin/celery", "-A", "tasks", "call", "slow")
	awaitFile(t, dir, "begun")
	r.Stops(0)
	rig.Equal(t, "result", rig.ReadFile(t, dir+"/result"), "finished")
}

func TestRedisAsADaemonSavesOnStop(t *testing.T) {
	t.Parallel()
	rig.Need(t, "redis-server")
	dir, port := rig.Dir(t), rig.Port()
	config := rig.WriteFile(t, dir, "config", "bind 127.0.0.1\nport "+port+"\nsave 3600 1\npidfile pid\n", 0o644)
	args := recipe(t, "Redis", "/etc/redis/redis.conf", config)
	for _, step := range [][2]string{{"SET key value", "OK"}, {"GET key", "value"}} {
		r := rig.Start(t, rig.Spec{Dir: dir, Args: args})
		r.Event("daemon_followed")
		awaitPort(t, port)
		rig.Eventually(t, "the data to load", func() bool { return redis(t, port, "PING") == "PONG" })
		rig.Equal(t, step[0], redis(t, port, strings.Fields(step[0])...), step[1])
		r.Stops(0)
	}
}

func TestPostgreSQLWithAnIdleClientShutsDownCleanly(t *testing.T) {
	t.Parallel()
	rig.NeedRoot(t)
	bins, _ := filepath.Glob("/usr/lib/postgresql/*/bin")
	if len(bins) == 0 {
		rig.Skip(t, "postgresql")
	}
	dir, port := rig.Dir(t), rig.Port()
	spec := rig.Spec{Dir: dir, Env: words{rig.SearchPath() + ":" + bins[0], "PGPORT=" + port}}
	spec.Args = words{"--user", "postgres", "initdb", "--no-sync", "-A", "trust", "data"}
	rig.Start(t, spec).Exits(0)
	spec.Args = append(recipe(t, "PostgreSQL", "/var/lib/postgresql/data", "data"), "-k", dir)
	r := rig.Start(t, spec)
	r.Err.Await("ready to accept connections")
	client := rig.Start(t, rig.Spec{Program: bins[0] + "/psql", Args: words{"-h", dir, "-p", port, "-U", "postgres"}})
	client.Tell("select 'connected';")
	client.Out.Await("connected")
	r.Stops(0)
	r.Err.Has("smart shutdown request", "fast shutdown request", "database system is shut down")
	rig.Equal(t, "state", regexp.MustCompile(`cluster state: +(.*)`).FindStringSubmatch(run(t, dir, bins[0]+"/pg_controldata", "data"))[1], "shut down")
}

func TestGunicornTakesAnActivatedSocket(t *testing.T) {
	t.Parallel()
	dir, port := rig.Dir(t), rig.Port()
	address, err := net.ResolveTCPAddr("tcp", "127.0.0.1:"+port)
	rig.Must(t, err)
	listener, err := net.ListenTCP("tcp", address)
	rig.Must(t, err)
	socket, err := listener.File()
	rig.Must(t, err)
	r := rig.Start(t, rig.Spec{Setup: rig.Setup{ListenPID: true}, Dir: dir, Env: words{"LISTEN_FDS=1"}, Extra: []*os.File{socket},
		Args: words{rig.Need(t, "/usr/bin/gunicorn"), "wsgiref.simple_server:demo_app"}})
	rig.Must(t, errors.Join(socket.Close(), listener.Close()))
	rig.InOrder(t, rig.Get(port, "/").Body, "Hello world!")
	r.Stops(0)
}

func TestGunicornTurnsReadyThroughNotify(t *testing.T) {
	t.Parallel()
	rig.Need(t, "/usr/bin/gunicorn")
	dir, port, app := rig.Dir(t), rig.Port(), rig.Port()
	rig.WriteFile(t, dir, "app.py", `print("loading", flush=True)
input()
def app(environ, start):
    start("200 OK", [])
    return [b"served"]
`, 0o644)
	for _, readOnly := range []bool{false, true} {
		args := recipe(t, "gunicorn", "8081", port, "8000", app, "gunicorn", "/usr/bin/gunicorn --worker-tmp-dir /var/tmp")
		r := rig.Start(t, rig.Spec{Setup: rig.Setup{ReadOnly: readOnly}, Dir: dir, Args: args})
		r.Out.Await("loading")
		rig.Equal(t, "/ready while loading", rig.Get(port, "/ready").Status, 503)
		r.Tell("")
		rig.AwaitStatus(t, port, "/ready", 200)
		rig.Equal(t, "reply", rig.Get(app, "/").Body, "served")
		r.Stops(0)
	}
}
