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
	e.Value, extra, err = readQuoted(lines[0][opening:], lines[1:], closeDotenv)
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

// closeDotenv is the quoteCloser of env files, where the first quote that is not
// escaped closes the value, and only a comment may follow it.
func closeDotenv(quote byte, line string, first bool) (inside string, closed bool, err error) {
	inside, after, closed := cutAtQuote(quote, line)
	switch {
	// Text right after a later line's quote shows that it opens the next value, as in B="#fff".
	case !first && strings.TrimSpace(withoutComment(after)) != "":
		err = errUnclosed
	case !isBlankOrComment(after):
		err = hint.New(textAfterQuote, `if the quotes belong to the value, wrap it in the other kind, or write \" inside double quotes`)
	}
	return inside, closed, err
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
