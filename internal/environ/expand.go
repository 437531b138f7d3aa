package environ

import (
	"strings"

	"github.com/drainit/drainit/internal/hint"
)

// Expand replaces ${VAR} and ${VAR:-default} in text. $${ gives a literal ${.
// Any other dollar sign is literal, so a password survives.
func (e Env) Expand(text string) (string, error) { return e.expand(text, false) }

// ExpandArgument is Expand that also replaces $VAR. $$ gives a literal $.
func (e Env) ExpandArgument(text string) (string, error) { return e.expand(text, true) }

func (e Env) expand(text string, bare bool) (string, error) {
	var out strings.Builder
	for {
		before, rest, found := strings.Cut(text, "$")
		out.WriteString(before)
		if !found {
			return out.String(), nil
		}
		value, used := "$", 0
		var err error
		switch {
		case strings.HasPrefix(rest, "${"), bare && strings.HasPrefix(rest, "$"):
			used = 1
		case strings.HasPrefix(rest, "{"):
			value, used, err = e.braced(rest, bare)
		case bare && identifierLength(rest) > 0:
			used = identifierLength(rest)
			value, err = e.required(rest[:used])
		}
		if err != nil {
			return "", err
		}
		out.WriteString(value)
		text = rest[used:]
	}
}

// braced expands the "{...}" that starts text, and returns its length.
func (e Env) braced(text string, bare bool) (value string, used int, err error) {
	depth := 0
	end := strings.IndexFunc(text, func(r rune) bool {
		switch r {
		case '{':
			depth++
		case '}':
			depth--
		}
		return depth == 0
	})
	const forms = "write ${NAME} or ${NAME:-default}, or $${ for a literal ${"
	if end < 0 {
		return "", 0, hint.New("a ${ is never closed", forms)
	}
	name, fallback, hasDefault := strings.Cut(text[1:end], ":-")
	switch {
	case name == "" || identifierLength(name) < len(name):
		err = hint.New("a ${...} is not in a form that drainit expands", forms)
	case !hasDefault:
		value, err = e.required(name)
	case e.Get(name) != "":
		value = e.Get(name)
	default:
		value, err = e.expand(fallback, bare)
	}
	return value, end + 1, err
}

func (e Env) required(name string) (string, error) {
	value, set := e.Lookup(name)
	if !set {
		return "", hint.New("the variable "+name+" is not set", "set it, or give a default: ${"+name+":-default}")
	}
	return value, nil
}
