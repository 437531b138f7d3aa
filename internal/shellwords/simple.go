package shellwords

import "strings"

// IsOneCommand reports whether a shell that is given script runs one command and
// then ends with that command's exit code. `A=1 worker >log 2>&1` is one command.
// A list, a pipeline, a background job, a substitution and a sourced file are not.
func IsOneCommand(script string) bool {
	rest := strings.TrimRight(strings.TrimSpace(script), "; \t\r\n")
	if words := strings.Fields(rest); len(words) > 0 && runsMoreScript(words[0]) {
		return false
	}
	previous := Token{Kind: Blank}
	for rest != "" {
		if previous.Kind == Blank && rest[0] == '#' { // a comment, whose quotes mean nothing
			return !strings.Contains(rest, "\n")
		}
		var token Token
		token, rest = Cut(rest)
		switch {
		case token.Kind == Unclosed, token.substitutes:
			return false
		case token.Kind == Continuation:
			continue
		case token.Kind != Operator, token.redirects():
		case token.Text == "&" && previous.redirects(): // as in 2>&1
		default:
			return false
		}
		previous = token
	}
	return true
}

func runsMoreScript(builtin string) bool {
	return builtin == "." || builtin == "source" || builtin == "eval"
}

func (t Token) redirects() bool { return t.Kind == Operator && (t.Text == "<" || t.Text == ">") }
