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
func (spec TargetSpec) Validate() (err error) {
	switch before, _, variable := strings.Cut(string(spec), "${"); {
	case !variable || isExec(before):
		_, err = spec.Resolve(nil)
	case strings.Contains(before, ":"):
		_, _, err = splitKind(before)
	}
	return err
}

func isExec(text string) bool {
	kind, _, _ := splitKind(text)
	return kind == Exec
}

// Resolve expands the variables and parses the result.
func (spec TargetSpec) Resolve(env environ.Env) (t Target, err error) {
	text := string(spec)
	if !isExec(text) {
		if text, err = env.Expand(text); err != nil {
			return t, err
		}
	}
	if t.Kind, text, err = splitKind(text); err == nil {
		t.Name, err = spec.Name(), kinds[t.Kind].parse(&t, text)
	}
	return t, err
}

func splitKind(text string) (Kind, string, error) {
	scheme, rest, _ := strings.Cut(strings.TrimSpace(text), ":")
	switch kind := Kind(strings.ToLower(scheme)); {
	case kind == "https":
		return "", "", hint.New("drainit has no TLS", "check the port with tcp://HOST:PORT, or run a client with exec:COMMAND")
	case kinds[kind].parse != nil:
		return kind, rest, nil
	}
	return "", "", hint.New("it is not a kind of target that drainit knows", targetForms)
}

func parseCommand(t *Target, text string) (err error) {
	t.Args, err = program.Split(text)
	return err
}

func parsePath(t *Target, text string) error {
	if t.Path = text; strings.HasPrefix(text, "///") { // file:///path
		t.Path = text[2:]
	}
	if t.Path == "" || strings.Contains(t.Path, "\x00") {
		return hint.New("it has no path", targetForms)
	}
	return nil
}

func parseSocketPath(t *Target, text string) error {
	err := parsePath(t, text)
	if len(t.Path) >= len(unix.RawSockaddrUnix{}.Path) {
		return hint.New("its path is over the limit of 107 bytes for a Unix socket", "use a shorter path")
	}
	return err
}

func parseURL(t *Target, text string) (err error) {
	text, slashes := strings.CutPrefix(text, "//")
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
	case !slashes, splitErr != nil, notIP != nil && strings.ContainsAny(host, `:[]%\"<>`):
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
