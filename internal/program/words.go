package program

import (
	"strings"

	"github.com/mattn/go-shellwords"

	"github.com/drainit/drainit/internal/hint"
)

// Split turns a CMD value into words, with shell quoting and nothing else of a shell.
func Split(line string) ([]string, error) {
	const useShell = "no shell runs this command: write sh -c '...' to have one"
	parser := &shellwords.Parser{}
	words, err := parser.Parse(line)
	switch {
	case err != nil:
		return nil, hint.New("it has an unmatched quote, backslash or bracket", "close the quote, and put brackets inside quotes")
	case parser.Position != -1: // the parser stops there, and reports no error
		return nil, hint.New("it has a shell operator (&&, |, ; or a redirection)", useShell)
	case len(words) == 0:
		return nil, hint.New("it is empty", "give a command")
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
