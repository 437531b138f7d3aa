package environ

import (
	"strings"
	"unicode"

	"github.com/drainit/drainit/internal/hint"
)

// readDotenv is the entryReader of env files, in the syntax that Compose and
// the dotenv libraries share. It leaves escapes and references for the expander.
func readDotenv(lines []string) (e entry, extra int, err error) {
	before, after, assigns := strings.Cut(withoutComment(lines[0]), "=")
	e.Name, e.Value, e.alone = nameIn(before), strings.TrimSpace(after), !assigns
	switch {
	case !IsName(e.Name) && e.alone:
		return e, 0, errNoEquals
	case !IsName(e.Name):
		return e, 0, errName
	case !startsWithQuote(e.Value):
		return e, 0, nil
	}
	// Inside quotes a # is no comment, so start again from the whole line.
	e.quote = e.Value[0]
	opening := strings.IndexByte(lines[0], e.quote)
	e.Value, extra, err = readQuoted(e.quote, lines[0][opening+1:], lines[1:])
	return e, extra, err
}

// withoutComment cuts line at the first # that follows a blank.
func withoutComment(line string) string {
	afterBlank := false
	for i, r := range line {
		if r == '#' && afterBlank {
			return line[:i]
		}
		afterBlank = unicode.IsSpace(r)
	}
	return line
}

// readQuoted returns the text up to the closing quote, on line or a following one.
func readQuoted(quote byte, line string, following []string) (value string, extra int, err error) {
	var out strings.Builder
	inside, after, closed := cutAtQuote(quote, line)
	for ; !closed; extra++ {
		if extra == len(following) {
			return "", 0, errUnclosed
		}
		out.WriteString(inside + "\n")
		inside, after, closed = cutAtQuote(quote, following[extra])
	}
	switch {
	// Text hard after a later line's quote shows that it opens the next value, as in B="#fff".
	case extra > 0 && strings.TrimSpace(withoutComment(after)) != "":
		return "", 0, errUnclosed
	case !isBlankOrComment(after):
		return "", 0, hint.New("text follows the closing quote",
			`if the quotes belong to the value, wrap it in the other kind, or write \" inside double quotes`)
	}
	return out.String() + inside, extra, nil
}

// cutAtQuote cuts line at the first quote that is not escaped, and drops the
// backslash of those that are. Single quotes keep a value literal, so there \'
// is an escape only if a later quote can close the value: 'C:\dir\' is whole.
func cutAtQuote(quote byte, line string) (inside, after string, closed bool) {
	var out []byte
	for i := 0; i < len(line); i++ {
		switch {
		case line[i] == quote:
			return string(out), line[i+1:], true
		case line[i] != '\\' || i+1 == len(line):
		case line[i+1] == '\\':
			out = append(out, '\\')
			i++
		case line[i+1] == quote && (quote == '"' || strings.IndexByte(line[i+2:], quote) >= 0):
			i++
		}
		out = append(out, line[i])
	}
	return string(out), "", false
}
