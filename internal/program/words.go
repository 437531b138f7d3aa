package program

import (
	"strings"

	"github.com/drainit/drainit/internal/environ"
	"github.com/drainit/drainit/internal/hint"
)

const useShell = "no shell runs this command: write sh -c '...' to have one"

var (
	errUnmatched = hint.New("it has an unmatched quote or backslash", "close the quote, or put the character inside the other kind of quotes")
	errOperator  = hint.New("it has a shell operator (&&, |, ;, a bracket, a redirection, a substitution or a second line)", useShell)
)

// Split turns a CMD value into words, with shell quoting and nothing else of a shell.
func Split(line string) (words []string, err error) {
	var word strings.Builder
	begun := false // "" is a word too
	for rest := strings.ReplaceAll(strings.TrimSpace(line), "\r\n", "\n"); rest != "" || begun; {
		switch {
		case strings.HasPrefix(rest, "\\\n"):
			rest = rest[2:]
		case rest == "" || strings.IndexByte(" \t\r", rest[0]) >= 0:
			if begun {
				words = append(words, word.String())
			}
			word.Reset()
			begun, rest = false, rest[min(len(rest), 1):]
		case strings.IndexByte("&|;<>()`\n", rest[0]) >= 0:
			return nil, errOperator
		default:
			var text string
			if text, rest, err = cutLiteral(rest); err != nil {
				return nil, err
			}
			word.WriteString(text)
			begun = true
		}
	}
	if len(words) == 0 {
		return nil, hint.New("it is empty", "give a command")
	}
	if name, _, assigns := strings.Cut(words[0], "="); assigns && environ.IsName(name) {
		return nil, hint.New("it starts by setting a variable", useShell)
	}
	return words, nil
}

// cutLiteral reads one quoted string, one escaped byte or one plain byte.
func cutLiteral(text string) (literal, rest string, err error) {
	switch text[0] {
	case '\\':
		if len(text) > 1 {
			return text[1:2], text[2:], nil
		}
	case '\'':
		if literal, rest, closed := strings.Cut(text[1:], "'"); closed {
			return literal, rest, nil
		}
	case '"':
		var out []byte
		for i := 1; i < len(text); i++ {
			switch {
			case text[i] == '"':
				return string(out), text[i+1:], nil
			case strings.HasPrefix(text[i:], "\\\n"):
				i++
			case text[i] == '\\' && i+1 < len(text) && strings.IndexByte("$`\"\\", text[i+1]) >= 0:
				i++
				out = append(out, text[i])
			default: // any other backslash stays, as in a shell
				out = append(out, text[i])
			}
		}
	default:
		return text[:1], text[1:], nil
	}
	return "", "", errUnmatched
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
