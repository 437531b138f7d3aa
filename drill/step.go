package drill

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// idMark stands for a job's id in a step.
const idMark = "{}"

// Step recognises the line that a worker prints at one step of a job.
type Step struct {
	text string // as the user wrote it
	// A step is either a phrase anywhere in a line, or the fields of a JSON line.
	phrase phrase
	fields []field
}

// field is a value that a JSON line must have, below the keys of path.
type field struct {
	path   []string
	phrase *phrase // if the value holds the id
	value  string  // otherwise
}

// ParseStep reads a text with one {} in it, or a JSON object with {} in one value.
func ParseStep(text string) (Step, error) {
	step := Step{text: text}
	switch strings.Count(text, idMark) {
	case 0:
		return step, errors.New("it needs {} where the job's id is, as in 'saved {}'")
	case 1:
	default:
		return step, errors.New("it can have only one {}, which stands for the job's id")
	}
	if strings.TrimSpace(text) == idMark {
		return step, errors.New("it needs some text beside {}, as in 'saved {}'")
	}
	if step.fields = fieldsOf([]byte(text), nil); step.fields == nil {
		step.phrase = newPhrase(text)
	} else if !slices.ContainsFunc(step.fields, func(f field) bool { return f.phrase != nil }) {
		return step, errors.New(`{} must be in a value, as in {"event":"saved","job":{}}`)
	}
	return step, nil
}

func (s Step) String() string { return "'" + shorten(s.text) + "'" }

// fieldsOf returns the leaves of a JSON object, and nil for anything else.
func fieldsOf(text []byte, path []string) (fields []field) {
	for key, value := range object(text) {
		f := field{path: append(slices.Clone(path), key), value: plain(value)}
		if inner := fieldsOf(value, f.path); inner != nil {
			fields = append(fields, inner...)
			continue
		}
		if strings.Contains(f.value, idMark) {
			f.phrase = new(newPhrase(f.value))
		}
		fields = append(fields, f)
	}
	return fields
}

// object returns the members of a JSON object, and nil for anything else.
func object(text []byte) (members map[string]json.RawMessage) {
	_ = json.Unmarshal(text, &members)
	return members
}

// plain returns a JSON string's text, or any other value as it is written, so
// that 7 and "7" are the same job and a long number keeps its digits.
func plain(value json.RawMessage) string {
	text := string(value)
	_ = json.Unmarshal(value, &text)
	return text
}

// ids returns the jobs that show this step in a line.
func (s Step) ids(line string) (ids []string) {
	if s.fields == nil {
		return s.phrase.ids(line)
	}
	// A launcher may put a name or a time in front of each line.
	start := strings.IndexByte(line, '{')
	if start < 0 {
		return nil
	}
	members := object([]byte(line[start:]))
	for _, f := range s.fields {
		value := members[f.path[0]]
		for _, key := range f.path[1:] {
			value = object(value)[key]
		}
		switch text := plain(value); {
		case value == nil, f.phrase == nil && text != f.value, f.phrase != nil && bytes.Equal(value, []byte("null")):
			return nil
		case f.value == idMark:
			ids = []string{text}
		case f.phrase != nil:
			ids = f.phrase.ids(text)
		}
	}
	return ids
}

// phrase is the text on either side of an id.
type phrase struct{ before, after string }

func newPhrase(text string) phrase {
	before, after, _ := strings.Cut(text, idMark)
	return phrase{before, after}
}

// longestID bounds the work at each place in a line where a phrase may begin.
const longestID = 1024

// ids returns the id at each place where the phrase stands as whole words, so
// that 'acked {}' does not take "unacked 7".
func (p phrase) ids(line string) (ids []string) {
	for from := 0; from < len(line); {
		found := strings.Index(line[from:], p.before)
		if found < 0 {
			break
		}
		start := from + found
		rest := line[start+len(p.before):]
		word := rest[:min(len(rest), longestID)]
		if space := strings.IndexFunc(word, unicode.IsSpace); space >= 0 {
			word = word[:space]
		}
		if from = start + len(p.before); p.before == "" {
			from += len(word) + 1
		}
		if p.after != "" {
			end := strings.Index(rest[:min(len(rest), len(word)+len(p.after))], p.after)
			if end < 0 || joined(p.after, rest[end+len(p.after):]) {
				continue
			}
			word = rest[:end]
		}
		if id := p.idIn(word); id != "" && !joined(line[:start], p.before) {
			ids = append(ids, id)
		}
	}
	return ids
}

// idIn takes away the quotes and punctuation that a sentence or a JSON line puts around an id.
func (p phrase) idIn(word string) string {
	parts := strings.FieldsFunc(word, func(r rune) bool {
		return unicode.IsControl(r) || strings.ContainsRune("\"'`\\,;()[]{}<>", r)
	})
	if len(parts) == 0 {
		return ""
	}
	if p.before == "" {
		slices.Reverse(parts)
	}
	return strings.TrimRight(parts[0], ".:!")
}

// joined reports whether two texts meet in the middle of a word.
func joined(left, right string) bool {
	last, _ := utf8.DecodeLastRuneInString(left)
	first, _ := utf8.DecodeRuneInString(right)
	inWord := func(r rune) bool { return r == '_' || unicode.IsDigit(r) || unicode.In(r, unicode.Latin) }
	return inWord(last) && inWord(first)
}

// withoutColour removes the escape sequences that some loggers write even to a pipe.
func withoutColour(line string) string {
	parts := strings.Split(line, "\x1b[")
	for i := 1; i < len(parts); i++ {
		parts[i] = strings.TrimPrefix(strings.TrimLeft(parts[i], "0123456789;"), "m")
	}
	return strings.Join(parts, "")
}

// separate splits a line in which steps have run together, as in "saved 1saved 2".
// Unbuffered Python writes a line's end apart from its text, so another
// thread's line can come between the two.
func separate(line string, steps []Step) (pieces []string) {
	from := 0
	for at := 1; at < len(line); at++ {
		begins := func(s Step) bool {
			if s.fields != nil {
				return line[at-1:at+1] == "}{"
			}
			return s.phrase.before != "" && strings.HasPrefix(line[at:], s.phrase.before)
		}
		ends := func(s Step) bool {
			left := line[max(from, at-longestID):at]
			ids := s.ids(left)
			return len(ids) > 0 && (s.fields != nil || strings.HasSuffix(left, ids[len(ids)-1]+s.phrase.after))
		}
		if slices.ContainsFunc(steps, begins) && slices.ContainsFunc(steps, ends) {
			pieces, from = append(pieces, line[from:at]), at
		}
	}
	return append(pieces, line[from:])
}
