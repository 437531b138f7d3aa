package program

import (
	"strings"

	"github.com/mattn/go-shellwords"

	"github.com/drainit/drainit/internal/environ"
	"github.com/drainit/drainit/internal/hint"
)

// Split turns a CMD value into words, with shell quoting and nothing else of a shell.
func Split(line string) ([]string, error) {
	const useShell = "no shell runs this command: write sh -c '...' to have one"
	parser := &shellwords.Parser{}
	words, err := parser.Parse(asAShellReads(line))
	switch {
	case err != nil:
		return nil, hint.New("it has an unmatched quote, backslash or bracket", "close the quote, and put brackets inside quotes")
	case parser.Position != -1: // the parser stops there, and reports no error
		return nil, hint.New("it has a shell operator (&&, |, ;, a redirection, a substitution or a second line)", useShell)
	case len(words) == 0:
		return nil, hint.New("it is empty", "give a command")
	}
	if name, _, assigns := strings.Cut(words[0], "="); assigns && environ.IsName(name) {
		return nil, hint.New("it starts by setting a variable", useShell)
	}
	return words, nil
}

// asAShellReads rewrites what the parser would silently read differently from a
// shell. It takes \n for a line end, drops other backslashes in double quotes,
// and joins lines. A second line or a substitution becomes a ";" for it to stop at.
func asAShellReads(line string) string {
	line = strings.ReplaceAll(strings.TrimSpace(line), "\r\n", "\n")
	var out []byte
	var quote byte
	for i := 0; i < len(line); i++ {
		switch c := line[i]; {
		case c == '\\' && quote != '\'' && i+1 < len(line):
			switch i++; {
			case quote == '"' && strings.IndexByte("$`\"\\\n", line[i]) < 0:
				out = append(out, '\\', '\\', line[i])
			case line[i] == 'n' || line[i] == 't':
				out = append(out, line[i])
			case line[i] != '\n':
				out = append(out, c, line[i])
			}
		case quote == 0 && (c == '\n' || c == '`' || strings.HasPrefix(line[i:], "$(")):
			out = append(out, ';')
		default:
			if c == quote || quote == 0 && (c == '"' || c == '\'') {
				quote ^= c
			}
			out = append(out, c)
		}
	}
	return string(out)
}

// Quote returns words as a command line that a shell reads back unchanged.
func Quote(words []string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=/.,:@%"
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = word
		if word == "" || strings.Trim(word, plain) != "" {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}
