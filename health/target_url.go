package health

import (
	"encoding/base64"
	"net"
	"net/netip"
	"net/url"
	"strings"

	"github.com/drainit/drainit/internal/environ"
	"github.com/drainit/drainit/internal/hint"
)

// No error of this file quotes its input, any part of which may be a password.

const encodeHint = "in a password, write / ? # and % as %2F %3F %23 and %25"

var errUnknownKind = hint.New("it is not a kind of target that drainit knows", targetForms)

// splitConnectionURL returns what follows the scheme of a connection URL, and
// that scheme's port. HOST:PORT and tcp:// have no default port.
func splitConnectionURL(text string) (rest, port string, err error) {
	scheme, rest, isURL := strings.Cut(text, "://")
	if !isURL {
		// tcp:80 could mean this host, or one that is named tcp.
		if host, _, found := strings.Cut(text, ":"); !found || strings.EqualFold(host, "tcp") {
			return "", "", errUnknownKind
		}
		return text, "", nil
	}
	// A library may add its driver, as in postgresql+asyncpg.
	scheme, driver, _ := strings.Cut(strings.TrimPrefix(strings.ToLower(scheme), "jdbc:"), "+")
	if driver == "srv" {
		return "", "", hint.New("its hosts are in SRV records, which drainit does not read", "name a server as HOST:PORT, or run a client with exec:COMMAND")
	}
	switch scheme {
	case "tcp":
	case "postgres", "postgresql", "postgis":
		port = "5432"
	case "mysql", "mysql2", "mariadb":
		port = "3306"
	case "redis", "rediss", "valkey", "valkeys":
		port = "6379"
	case "amqp":
		port = "5672"
	case "amqps":
		port = "5671"
	case "mongodb":
		port = "27017"
	default:
		return "", "", errUnknownKind
	}
	return rest, port, nil
}

// parseTCP reads HOST:PORT, tcp://HOST:PORT or a connection URL.
func parseTCP(t *Target, text string, _ environ.Env) error {
	text, port, _ := splitConnectionURL(text)
	// A generated password often has a bare / or #, and a database's name has no @.
	text, _, _ = strings.Cut(text, "?")
	hosts, path, _ := strings.Cut(text[strings.LastIndexByte(text, '@')+1:], "/")
	switch {
	case port == "" && path != "":
		return hint.New("a TCP target has no path", "remove the path, or begin with http://")
	case port != "" && hosts == "":
		return hint.New("it names no host", "for a server on a Unix socket, write unix:PATH")
	}
	for host := range strings.SplitSeq(hosts, ",") {
		if err := t.addHost(host, port); err != nil {
			return err
		}
	}
	return nil
}

// parseHTTP reads what follows "http:".
func parseHTTP(t *Target, text string, _ environ.Env) error {
	text, slashes := strings.CutPrefix(text, "//")
	text, _, _ = strings.Cut(text, "#")
	authority := text
	if at := strings.IndexAny(text, "/?"); at >= 0 {
		authority, t.Path = text[:at], strings.TrimPrefix(text[at:], "/")
	}
	t.Path = "/" + t.Path
	if at := strings.LastIndexByte(authority, '@'); at >= 0 {
		user, password, _ := strings.Cut(authority[:at], ":")
		login, err := url.PathUnescape(user + ":" + password)
		if err != nil {
			return hint.New("its user name or password has a % with no two hex digits after it", encodeHint)
		}
		t.Headers = []header{{"Authorization", "Basic " + base64.StdEncoding.EncodeToString([]byte(login))}}
		authority = authority[at+1:]
	}
	switch {
	case !slashes || authority == "":
		return hint.New("it does not have the form http://HOST:PORT/PATH", targetForms)
	case !isVisible(t.Path):
		return errInvisible
	}
	return t.addHost(authority, "80")
}

var errInvisible = hint.New("it has a space, or a character that a URL cannot hold", "remove it, or percent-encode it")

func isVisible(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' })
}

func (t *Target) addHost(text, defaultPort string) error {
	if defaultPort != "" && strings.LastIndex(text, ":") <= strings.LastIndex(text, "]") {
		text += ":" + defaultPort
	}
	host, portText, splitErr := net.SplitHostPort(text)
	_, notIP := netip.ParseAddr(host)
	port, err := ParsePort(portText)
	switch {
	case !isVisible(text):
		return errInvisible
	case splitErr != nil, notIP != nil && strings.ContainsAny(host, `:[]%\"<>#=;`):
		return hint.New("it does not have the form HOST:PORT", targetForms)
	case err != nil:
		return hint.With(err, "give a port such as 8080; "+encodeHint)
	case host == "":
		host = "localhost"
	}
	t.Hosts = append(t.Hosts, HostPort{strings.ToLower(host), port})
	return nil
}
