package program

import (
	"strings"

	"github.com/drainit/drainit/internal/environ"
	"github.com/drainit/drainit/internal/hint"
	"github.com/drainit/drainit/internal/shellwords"
)

const useShell = "no shell runs this command: write sh -c '...' to have one"

var (
	errUnmatched = hint.New("it has an unmatched quote or backslash", "close the quote, or put the character inside the other kind of quotes")
	errOperator  = hint.New("it has a shell operator (&&, |, ;, a bracket, a redirection, a substitution or a second line)", useShell)
)

// reading is what a lexer makes of the characters that are special to a shell.
type reading int

const (
	asCommand reading = iota // operators are refused, and an unquoted ${...} is a reference
	asValue                  // only quotes and blanks are special, as nothing in a value is code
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

func lexCommand(line string) ([]word, error) {
	words, err := lex(line, asCommand)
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

func lex(line string, how reading) (words []word, err error) {
	inWord := false
	add := func(p piece) {
		if !inWord {
			words, inWord = append(words, nil), true
		}
		words[len(words)-1] = append(words[len(words)-1], p)
	}
	rest := strings.ReplaceAll(strings.TrimSpace(line), "\r\n", "\n")
	for rest != "" {
		if how == asCommand && strings.HasPrefix(rest, "$${") {
			add(piece{text: "${"})
			rest = rest[len("$${"):]
			continue
		}
		if how == asCommand && strings.HasPrefix(rest, "${") {
			reference := piece{reference: true}
			reference.text, rest, err = environ.CutReference(rest)
			if err != nil {
				return nil, err
			}
			add(reference)
			continue
		}
		var token shellwords.Token
		token, rest = shellwords.Cut(rest)
		switch {
		case token.Kind == shellwords.Unclosed:
			return nil, errUnmatched
		case token.Kind == shellwords.Operator && how == asCommand:
			return nil, errOperator
		case token.Kind == shellwords.Blank, token.Kind == shellwords.Operator && token.Text == "\n":
			inWord = false
		case token.Kind != shellwords.Continuation:
			add(piece{text: token.Text})
		}
	}
	return words, nil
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
