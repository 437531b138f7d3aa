package environ

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/drainit/drainit/internal/hint"
)

const (
	byteOrderMark = "\uFEFF"
	blanks        = " \t"
)

// Parse reads an env file. Values are literal: nothing in them is expanded,
// unescaped or taken for a comment. An error never quotes the file's text.
func Parse(text string) ([]Variable, error) {
	if isUTF16(text) {
		return nil, lineError(1, errUTF16)
	}
	lines := strings.Split(strings.TrimPrefix(text, byteOrderMark), "\n")
	for i, line := range lines {
		if lines[i] = strings.TrimRight(line, "\r"); strings.Contains(lines[i], "\r") {
			return nil, lineError(i+1, hint.New("it has a carriage return that does not end a line", "save it with LF or CRLF line endings"))
		}
	}
	var variables []Variable
	for i := 0; i < len(lines); i++ {
		if line := strings.TrimSpace(lines[i]); line == "" || line[0] == '#' {
			continue
		}
		variable, extra, err := parseAssignment(lines[i], lines[i+1:])
		if err != nil {
			return nil, lineError(i+1, err)
		}
		variables = append(variables, variable)
		i += extra
	}
	return variables, nil
}

var errUTF16 = hint.New("it is UTF-16 text", "save it as UTF-8; in PowerShell, add -Encoding utf8")

func isUTF16(text string) bool {
	return strings.HasPrefix(text, "\xff\xfe") || strings.HasPrefix(text, "\xfe\xff") ||
		len(text) >= 4 && (text[0] == 0 && text[2] == 0 || text[1] == 0 && text[3] == 0)
}

func lineError(number int, err error) error { return fmt.Errorf("line %d: %w", number, err) }

// parseAssignment reads NAME=value from line, and returns how many of the
// following lines a quoted value took.
func parseAssignment(line string, following []string) (v Variable, extra int, err error) {
	name, value, found := strings.Cut(line, "=")
	name = strings.Trim(name, blanks)
	if rest, exported := strings.CutPrefix(name, "export"); exported && strings.TrimLeft(rest, blanks) != rest {
		name = strings.TrimLeft(rest, blanks)
	}
	switch {
	case !found:
		return v, 0, hint.New("it has no =", "write NAME=value, and put a value that spans lines in quotes")
	case !IsName(name):
		return v, 0, hint.New("what comes before the = is not a variable's name",
			"use letters, digits and _, and put a value that spans lines in quotes")
	}
	v = Variable{Name: name, Value: strings.Trim(value, blanks)}
	if v.Value != "" && (v.Value[0] == '"' || v.Value[0] == '\'') {
		if v.Value, extra, err = unquote(strings.TrimLeft(value, blanks), following); err != nil {
			return v, 0, err
		}
	} else {
		v.LooksCommented = strings.Contains(strings.ReplaceAll(value, "\t", " "), " # ")
	}
	if !utf8.ValidString(v.Value) {
		return v, 0, hint.New("its value is not UTF-8 text", "save the file as UTF-8")
	}
	return v, extra, v.check()
}

// unquote returns what lies between the quote that starts first and the same
// quote at the end of that line or a later one.
func unquote(first string, following []string) (value string, extra int, err error) {
	quote, line := first[:1], first[1:]
	var out strings.Builder
	for ; ; extra++ {
		if inner, closed := strings.CutSuffix(strings.TrimRight(line, blanks), quote); closed {
			// NAME="x" on a later line ends in a quote too, but closes nothing.
			if extra > 0 && opensValue(inner, quote) {
				break
			}
			return out.String() + inner, extra, nil
		}
		if extra == 0 && strings.Contains(line, quote) {
			return "", 0, hint.New("text follows the closing quote",
				"put a comment on its own line; if the quotes belong to the value, wrap it in the other kind")
		}
		if extra == len(following) || extra > 0 && opensValue(line, quote) {
			break
		}
		out.WriteString(line + "\n")
		line = following[extra]
	}
	return "", 0, hint.With(errors.New("its opening quote is never closed"),
		"end the value with the same quote; if the quote belongs to the value, wrap it in the other kind")
}

func opensValue(line, quote string) bool {
	name, value, _ := strings.Cut(line, "=")
	name = strings.TrimSpace(strings.TrimPrefix(name, "export "))
	return IsName(name) && strings.HasPrefix(strings.TrimLeft(value, blanks), quote)
}
