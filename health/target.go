package health

import (
	"net"
	"net/netip"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/drainit/drainit/internal/environ"
	"github.com/drainit/drainit/internal/hint"
	"github.com/drainit/drainit/internal/program"
	"github.com/drainit/drainit/internal/sockets"
)

// Kind is a kind of check. It is all that the endpoints show of one.
type Kind string

// The kinds that a TARGET can have.
const (
	TCP  Kind = "tcp"
	HTTP Kind = "http"
	Unix Kind = "unix"
	File Kind = "file"
	Exec Kind = "exec"
)

// The kinds that come from other settings.
const (
	Listener  Kind = "port"
	Notify    Kind = "notify"
	Heartbeat Kind = "heartbeat"
)

// Target is something to check.
type Target struct {
	Kind Kind
	// Name is for logs. It leaves out what may be secret: the values of
	// variables, a query string, a command's arguments.
	Name string
	Host string
	Port sockets.Port
	Path string
	Args []string
}

// TargetSpec is a TARGET as typed, before its variables are expanded.
type TargetSpec string

const targetForms = "write tcp://HOST:PORT, http://HOST:PORT/PATH, unix:PATH, file:PATH or exec:COMMAND"

// Name returns what logs may show of the target.
func (spec TargetSpec) Name() string {
	name := strings.TrimSpace(string(spec))
	if at := strings.IndexAny(name, "? \t"); at >= 0 && !strings.HasPrefix(name, "file:") {
		name = name[:at] + "..."
	}
	if scheme, rest, found := strings.Cut(name, "://"); found && strings.Contains(rest, "@") {
		name = scheme + "://...@" + rest[strings.LastIndex(rest, "@")+1:]
	}
	return name
}

// Validate refuses a target that is malformed whatever its variables hold.
func (spec TargetSpec) Validate() error {
	text := strings.TrimSpace(string(spec))
	if before, _, variable := strings.Cut(text, "${"); variable && !isExec(text) {
		if !strings.Contains(before, ":") {
			return nil
		}
		_, _, err := splitScheme(text)
		return err
	}
	_, err := spec.Resolve(nil)
	return err
}

func isExec(text string) bool { return strings.HasPrefix(strings.ToLower(text), "exec:") }

// Resolve expands the variables and parses the result.
func (spec TargetSpec) Resolve(env environ.Env) (t Target, err error) {
	text := strings.TrimSpace(string(spec))
	if !isExec(text) {
		if text, err = env.Expand(text); err != nil {
			return t, err
		}
	}
	kind, rest, err := splitScheme(strings.TrimSpace(text))
	t = Target{Kind: kind, Name: spec.Name()}
	switch {
	case err != nil:
	case kind == Exec:
		t.Args, err = program.Split(rest)
	case kind == TCP, kind == HTTP:
		err = t.parseURL(rest)
	default:
		t.Path = rest
		if strings.HasPrefix(rest, "///") { // file:///path
			t.Path = rest[2:]
		}
		if t.Path == "" || strings.Contains(t.Path, "\x00") {
			err = hint.New("it has no path", targetForms)
		} else if kind == Unix && len(t.Path) >= len(unix.RawSockaddrUnix{}.Path) {
			err = hint.New("its path is over the limit of 107 bytes for a Unix socket", "use a shorter path")
		}
	}
	return t, err
}

func splitScheme(text string) (Kind, string, error) {
	scheme, rest, _ := strings.Cut(text, ":")
	switch kind := Kind(strings.ToLower(scheme)); {
	case kind == "https":
		return "", "", hint.New("drainit has no TLS", "check the port with tcp://HOST:PORT, or run a client with exec:COMMAND")
	case kind == Unix, kind == File, kind == Exec:
		return kind, rest, nil
	case (kind == TCP || kind == HTTP) && strings.HasPrefix(rest, "//"):
		return kind, rest[2:], nil
	}
	return "", "", hint.New("it is not a kind of target that drainit knows", targetForms)
}

// parseURL reads what follows "tcp://" or "http://".
func (t *Target) parseURL(text string) (err error) {
	text, _, _ = strings.Cut(text, "#")
	authority := text
	if at := strings.IndexAny(text, "/?"); at >= 0 {
		authority, t.Path = text[:at], strings.TrimPrefix(text[at:], "/")
	}
	t.Path = "/" + t.Path
	if t.Kind == HTTP && authority != "" && strings.LastIndex(authority, ":") <= strings.LastIndex(authority, "]") {
		authority += ":80"
	}
	host, port, splitErr := net.SplitHostPort(authority)
	_, notIP := netip.ParseAddr(host)
	switch {
	case strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' }):
		return hint.New("it has a space, or a character that a URL cannot hold", "remove it, or percent-encode it")
	case strings.Contains(authority, "@"):
		return hint.New("it has a user name", "drainit sends no credentials: use tcp://HOST:PORT, or run a client with exec:COMMAND")
	case splitErr != nil, notIP != nil && strings.ContainsAny(host, `:[]%\"<>`):
		return hint.New("it does not have the form HOST:PORT", targetForms)
	case t.Kind == TCP && t.Path != "/":
		return hint.New("a tcp:// target has no path", "remove the path, or use http://")
	}
	if t.Host = strings.ToLower(host); t.Host == "" {
		t.Host = "localhost"
	}
	t.Port, err = ParsePort(port)
	return err
}
