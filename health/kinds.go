package health

import "github.com/drainit/drainit/internal/environ"

// Kind is a kind of check. It is all that the endpoints show of one.
type Kind string

// The kinds. A TARGET has one of the first five.
const (
	TCP       Kind = "tcp"
	HTTP      Kind = "http"
	Unix      Kind = "unix"
	File      Kind = "file"
	Exec      Kind = "exec"
	Listener  Kind = "port"
	Heartbeat Kind = "heartbeat"
	Notify    Kind = "notify"
)

// kinds says how each kind is written and tried. Notify has no row, because
// nothing is tried: the service's messages decide it.
var kinds = map[Kind]struct {
	// parse reads what follows "KIND:", or the whole of a TCP target. It
	// is nil if another setting makes the target.
	parse   func(t *Target, text string, env environ.Env) error
	attempt func(host Host, t Target, finish func(error)) attempt
}{
	TCP:       {parseTCP, dial},
	HTTP:      {parseHTTP, dial},
	Unix:      {parseSocketPath, connectUnix},
	File:      {parsePath, findFile},
	Exec:      {parseCommand, runCommand},
	Listener:  {nil, dial},
	Heartbeat: {nil, watchFile},
}
