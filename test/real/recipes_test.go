//go:build real

package real

import (
	"errors"
	"net"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/drainit/drainit/internal/program"
	"github.com/drainit/drainit/test/rig"
)

// recipe returns drainit's arguments from a section of docs/recipes.md, with
// pairs of texts replaced.
func recipe(t *testing.T, section string, replace ...string) []string {
	t.Helper()
	match := regexp.MustCompile(`## ` + section + `\n\n    drainit (.*)`).FindStringSubmatch(rig.ReadFile(t, rig.Source("docs/recipes.md")))
	if match == nil {
		t.Fatalf("no recipe for %s", section)
	}
	return splitCommand(t, strings.NewReplacer(replace...).Replace(match[1]))
}

func splitCommand(t *testing.T, command string) []string {
	t.Helper()
	line, err := program.ParseLine(command)
	rig.Must(t, err)
	args, err := line.Words(nil)
	rig.Must(t, err)
	return args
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
	awaitBegun(t, dir)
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
