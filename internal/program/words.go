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

// reading is what a lexer makes of the characters that are special to a shell.
type reading int

const (
	asCommand  reading = iota // operators are refused
	asTemplate                // asCommand, and an unquoted ${...} is a reference
	asValue                   // only quotes and blanks are special, as nothing in a value is code
)

// word is one argument, before its variables are expanded.
type word []piece

// piece is literal text, or else one ${...}.
type piece struct {
	text      string
	reference bool
}

// String returns the word less its quotes, with its references as typed.
func (w word) String() string {
	var out strings.Builder
	for _, p := range w {
		out.WriteString(p.text)
	}
	return out.String()
}

func texts(words []word) (out []string) {
	for _, w := range words {
		out = append(out, w.String())
	}
	return out
}

// Split turns a command into words, with shell quoting and nothing else of a
// shell. It expands nothing: ParseLine is for a command that may hold variables.
func Split(line string) ([]string, error) {
	words, err := lexCommand(line, asCommand)
	return texts(words), err
}

func lexCommand(line string, how reading) ([]word, error) {
	words, err := lex(line, how)
	if err != nil {
		return nil, err
	}
	if len(words) == 0 {
		return nil, hint.New("it is empty", "give a command")
	}
	if name, _, assigns := strings.Cut(words[0].String(), "="); assigns && environ.IsName(name) {
		return nil, hint.New("it starts by setting a variable", useShell)
	}
	return words, nil
}

const operators = "&|;<>()`\n"

func lex(line string, how reading) (words []word, err error) {
	between := true
	for rest := strings.ReplaceAll(strings.TrimSpace(line), "\r\n", "\n"); rest != ""; {
		var p piece
		switch {
		case strings.HasPrefix(rest, "\\\n"):
			rest = rest[2:]
			continue
		case how != asValue && strings.IndexByte(operators, rest[0]) >= 0:
			return nil, errOperator
		case strings.IndexByte(" \t\r\n", rest[0]) >= 0:
			between, rest = true, rest[1:]
			continue
		case how == asTemplate && strings.HasPrefix(rest, "$${"):
			p.text, rest = "${", rest[3:]
		case how == asTemplate && strings.HasPrefix(rest, "${"):
			p.reference = true
			p.text, rest, err = environ.CutReference(rest)
		default:
			p.text, rest, err = cutLiteral(rest)
		}
		if err != nil {
			return nil, err
		}
		if between {
			words, between = append(words, nil), false
		}
		words[len(words)-1] = append(words[len(words)-1], p)
	}
	return words, nil
}

// cutLiteral reads one quoted string, one escaped byte or a run of plain bytes.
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
		end := 1
		for end < len(text) && strings.IndexByte(operators+" \t\r$\\'\"", text[end]) < 0 {
			end++
		}
		return text[:end], text[end:], nil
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
