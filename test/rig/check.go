package rig

import (
	"context"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// Patience bounds every wait. It only turns a hang into a failure: no test
// passes or fails by being quick.
const Patience = 45 * time.Second

func deadline() <-chan time.Time { return time.After(Patience) }

// Must fails the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Equal fails the test unless got is want.
func Equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %#v, want %#v", what, got, want)
	}
}

// InOrder fails the test unless text holds the parts, in order.
func InOrder(t testing.TB, text string, parts ...string) {
	t.Helper()
	rest := text
	for _, part := range parts {
		found := false
		if _, rest, found = strings.Cut(rest, part); !found {
			t.Fatalf("missing %q (of %q, in order) in:\n%s", part, parts, text)
		}
	}
}

// Receive waits for a value from a channel.
func Receive[T any](t testing.TB, what string, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-deadline():
		t.Fatalf("gave up waiting for %s", what)
	}
	return value
}

// Eventually waits for a state that announces itself in no other way.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for limit := deadline(); !holds(); {
		select {
		case <-time.After(10 * time.Millisecond):
		case <-limit:
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// Skip skips the test for something that this machine lacks, except in CI.
func Skip(t testing.TB, lacking string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatalf("this test needs %s", lacking)
	}
	t.Skipf("this test needs %s", lacking)
}

// Need returns the path of a program that the test cannot do without.
func Need(t testing.TB, program string) string {
	t.Helper()
	for _, name := range []string{program, "/usr/sbin/" + program} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	Skip(t, program)
	return ""
}

// NeedRoot is Need for more than one user.
func NeedRoot(t testing.TB) {
	t.Helper()
	if !RealRoot {
		Skip(t, "root")
	}
}

// Dir returns a temporary directory that every user may use.
func Dir(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "drainit-")
	Must(t, err)
	Must(t, os.Chmod(dir, 0o777))
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

// WriteFile writes a file below dir and returns its path. The file is written
// by a child: a descriptor open here could leak into another test's fork, and
// make the file too busy to execute.
func WriteFile(t testing.TB, dir, name, text string, mode os.FileMode) string {
	t.Helper()
	path := filepath.Join(dir, name)
	Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	cmd := exec.Command("sh", "-c", `cat > "$0"`, path)
	cmd.Stdin = strings.NewReader(text)
	Must(t, cmd.Run())
	Must(t, os.Chmod(path, mode))
	return path
}

// ReadFile returns a file's text.
func ReadFile(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	Must(t, err)
	return string(data)
}

var lastPort atomic.Int32

// Port returns a port that no other test uses. The network namespace is the
// tests' own, and its ephemeral ports start above these.
func Port() string { return strconv.Itoa(20000 + int(lastPort.Add(1))) }

// Reply is the answer to a request. Its status is zero if there was none.
type Reply struct {
	Status int
	Body   string
}

var client = http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: Patience}

// Get requests a path from a port on loopback.
func Get(port, path string) Reply {
	request, _ := http.NewRequestWithContext(context.Background(), http.MethodGet, "http://127.0.0.1:"+port+path, nil)
	response, err := client.Do(request)
	if err != nil {
		return Reply{Body: err.Error()}
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return Reply{Body: err.Error()}
	}
	return Reply{response.StatusCode, string(body)}
}

// GetLater is Get in the background.
func GetLater(port, path string) <-chan Reply {
	reply := make(chan Reply, 1)
	go func() { reply <- Get(port, path) }()
	return reply
}

// AwaitStatus waits for a path to answer with a status, and returns the body.
func AwaitStatus(t testing.TB, port, path string, status int) string {
	t.Helper()
	var reply Reply
	Eventually(t, path+" to answer "+strconv.Itoa(status), func() bool {
		reply = Get(port, path)
		return reply.Status == status
	})
	return reply.Body
}
