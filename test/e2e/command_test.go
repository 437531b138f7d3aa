package e2e

import (
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/drainit/drainit/internal/procfs"
	"github.com/drainit/drainit/test/rig"
)

// With --user, drainit reads its flags a second time, and must come to the same answer.
func TestCommandIsTheServiceIfItHasTheDefaultWords(t *testing.T) {
	t.Parallel()
	rig.NeedRoot(t)
	dir := rig.Dir(t)
	for _, name := range words("gunicorn rails thrust") {
		rig.WriteFile(t, dir, "bin/"+name, "#!/bin/sh\n", 0o755)
	}
	const service, warned, informed = "", "WARNING", "INFO"
	for _, c := range []struct {
		byDefault string
		command   []string
		logged    string
	}{
		{"gunicorn config.wsgi", words("gunicorn --workers 2 config.wsgi"), service},
		{"gunicorn config.wsgi", words("sh -c", "true;gunicorn -b :$PORT 'config.wsgi'"), service},
		{"gunicorn config.wsgi", words("gunicorn other.wsgi"), warned},
		{"./bin/rails server", words("bin/rails server"), service},
		{"./bin/rails server", words("./bin/thrust ./bin/rails server"), service},
		{"./bin/rails server", words("rails console"), warned},
		{"./bin/rails server", words("sh -c", "echo server"), informed},
		{"gunicorn -b ${REPLACED}", words("gunicorn -b before"), service},
		{"gunicorn -b ${REPLACED}", words("gunicorn -b after"), service},
		{"gunicorn -b ${REPLACED}", words("gunicorn -b neither"), warned},
		{"gunicorn -b ${REPLACED}", words("gunicorn -w 2 -b ${REPLACED}"), service},
		{"gunicorn -b ${LATE} app", words("gunicorn -b late app"), service},
		{"gunicorn ${NONE[@]} app", words("gunicorn app"), service},
		{"gunicorn -b ${HOME:-unset}", words("gunicorn -b unset"), service},
		{"${UNSET}", words("rails console"), informed},
	} {
		for _, user := range []flags{nil, {"-u", "4321"}} {
			parallel(t, strings.Join(append(user, c.command...), " "), func(t *testing.T) {
				r := rig.Start(t, rig.Spec{Dir: dir, Env: flags{"PATH=" + dir + "/bin:/usr/bin:/bin", "REPLACED=before"},
					Args: with(append(flags{"--default-command", c.byDefault, "--env", "REPLACED=after", "--env", "LATE=late",
						"--pre-start", "echo pre-start", "--setup", "echo setup", "--post-stop", "echo post-stop"}, user...), c.command...)})
				r.Exits(0)
				if c.logged == service {
					rig.Equal(t, "hooks", r.Out.String(), "pre-start\nsetup\npost-stop\n")
					rig.Equal(t, "log lines about skipping", len(r.Events("other_command")), 0)
					return
				}
				r.Out.Lacks("pre-start", "setup", "post-stop")
				rig.Equal(t, "log lines about skipping", len(r.Events("other_command")), 1)
				rig.Equal(t, "severity", r.Event("other_command").Severity, c.logged)
			})
		}
	}
}

func TestCommandLineKeepsOnlyWhatIsStillNeeded(t *testing.T) {
	t.Parallel()
	rig.NeedRoot(t)
	header := flags{"--check-header", "Authorization: hidden"}
	for name, given := range map[string]flags{
		"a header for --wait-for":      append(flags{"--wait-for", "file:/"}, header...),
		"and a check that is not HTTP": append(flags{"--health-addr", rig.Port(), "--ready-check", "file:/", "--setup", "true"}, header...),
		"checks that nothing reads":    append(flags{"--health-addr", "none", "--live-check", "http://u:hidden@127.0.0.1:1/"}, header...),
		"what another command skips": {"--default-command", "server hidden", "--setup", "true hidden", "--post-stop", "true hidden",
			"--stop-stdin", "hidden", "--stop-signal", "INT@1s", "--live-check", "exec:true hidden", "--stop-if-unhealthy"},
	} {
		parallel(t, name, func(t *testing.T) {
			r := rig.Start(t, rig.Spec{Dir: "/", Args: with(append(words("-u 4321 --timeout 30s"), given...), "sh", "-c", "echo ready; exec sleep 1000")})
			r.Out.Await("ready")
			line := rig.ReadFile(t, procfs.Path(r.PID(), "cmdline"))
			rig.InOrder(t, line, "--timeout=30s")
			rig.Equal(t, "the password is in "+line, strings.Contains(line, "hidden"), false)
			r.Stops(143)
		})
	}
}

func TestCommandLineKeepsAHeaderThatACheckSends(t *testing.T) {
	t.Parallel()
	rig.NeedRoot(t)
	for name, check := range map[string]flags{
		"written out":         {"--ready-check", "http://127.0.0.1:${P}/"},
		"from a variable":     {"--env", "URL=http://127.0.0.1:${P}/", "--ready-check", "${URL}"},
		"from a --setup hook": {"--setup", "sh -c 'echo URL=http://127.0.0.1:$P/ > $DRAINIT_EXPORT'", "--ready-check", "${URL}"},
	} {
		parallel(t, name, func(t *testing.T) {
			tokens := make(chan string, 1)
			server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
				select {
				case tokens <- request.Header.Get("Token"):
				default:
				}
			}))
			defer server.Close()
			_, port, _ := net.SplitHostPort(server.Listener.Addr().String())
			r := rig.Start(t, rig.Spec{Dir: "/", Env: flags{"P=" + port},
				Args: with(append(words("-u 4321 --check-header Token:sent --health-addr", rig.Port()), check...), "sleep", "1000")})
			rig.Equal(t, "header", rig.Receive(t, "a check", tokens), "sent")
			r.Stops(143)
		})
	}
}

func TestCommandSettingsKeepBytesThatAreNotUTF8(t *testing.T) {
	t.Parallel()
	rig.NeedRoot(t)
	rig.Equal(t, "output", output(t, rig.Spec{Dir: "/", Env: flags{"DRAINIT_SETUP=echo caf\xe9"}, Args: words("-u 4321 true")}), "caf\xe9\n")
}
