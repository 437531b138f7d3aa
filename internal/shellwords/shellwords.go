// Package shellwords reads the quotes, blanks and operators of a command line as
// a POSIX shell does. It expands nothing, runs nothing and does no I/O.
package shellwords

import "strings"

// Kind is what a token means to a shell.
type Kind int

// The kinds of token.
const (
	Literal      Kind = iota // part of a word
	Blank                    // ends a word
	Continuation             // a backslash before a line end, which joins two lines
	Operator                 // one byte of &&, |, ;, a bracket, a redirection, a backquote or a line end
	Unclosed                 // a quote or backslash that nothing completes
)

const (
	operators = "&|;<>()`\n"
	blanks    = " \t\r"
)

// Token is the smallest part of a command line. The word a"b c" has two.
type Token struct {
	Kind Kind
	// Text has lost its quotes and backslashes.
	Text string
	// substitutes is whether a shell would run a command inside its double quotes.
	substitutes bool
}

// Cut returns the first token of text, which must not be empty. An unquoted $
// always starts a token, so that a caller can read ${...} in its own way.
func Cut(text string) (token Token, rest string) {
	switch first := text[:1]; {
	case strings.HasPrefix(text, "\\\n"):
		return Token{Kind: Continuation}, text[2:]
	case strings.Contains(operators, first):
		return Token{Kind: Operator, Text: first}, text[1:]
	case strings.Contains(blanks, first):
		return Token{Kind: Blank}, text[1:]
	case first == `"`:
		return cutDoubleQuoted(text[1:])
	case first == "'":
		if inside, rest, closed := strings.Cut(text[1:], "'"); closed {
			return Token{Text: inside}, rest
		}
		return Token{Kind: Unclosed}, ""
	case text == `\`:
		return Token{Kind: Unclosed}, ""
	case first == `\`:
		return Token{Text: text[1:2]}, text[2:]
	}
	end := len(text)
	if i := strings.IndexAny(text[1:], operators+blanks+`$\'"`); i >= 0 {
		end = 1 + i
	}
	return Token{Text: text[:end]}, text[end:]
}

// cutDoubleQuoted reads the text that follows an opening double quote.
func cutDoubleQuoted(text string) (token Token, rest string) {
	var inside []byte
	for i := 0; i < len(text); i++ {
		switch {
		case text[i] == '"':
			token.Text = string(inside)
			return token, text[i+1:]
		case strings.HasPrefix(text[i:], "\\\n"):
			i++
		case text[i] == '\\' && i+1 < len(text) && strings.IndexByte("$`\"\\", text[i+1]) >= 0:
			i++
			inside = append(inside, text[i])
		default: // any other backslash stays, as in a shell
			token.substitutes = token.substitutes || text[i] == '`' || strings.HasPrefix(text[i:], "$(")
			inside = append(inside, text[i])
		}
	}
	return Token{Kind: Unclosed}, ""
}
