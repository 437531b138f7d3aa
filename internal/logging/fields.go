package logging

import (
	"bytes"
	"strconv"
	"time"
)

// Field is one key and value of a JSON line. The zero value is left out.
type Field struct {
	key   string
	value value
}

// value is one of the five types below.
type value interface{ isValue() }

type (
	text   string
	number int64
	truth  bool
	list   []object
	// object keeps its keys in order, which a map would not.
	object []Field
)

func (text) isValue()   {}
func (number) isValue() {}
func (truth) isValue()  {}
func (list) isValue()   {}
func (object) isValue() {}

const hintKey = "hint"

// String returns a text field, which is left out when empty.
func String(key, value string) Field { return Field{key, text(value)} }

// Int returns a number field.
func Int[N int | int64](key string, value N) Field { return Field{key, number(value)} }

// Bool returns a true or false field.
func Bool(key string, value bool) Field { return Field{key, truth(value)} }

// Millis returns a duration as a number of milliseconds.
func Millis(key string, d time.Duration) Field { return Int(key, d.Milliseconds()) }

// Hint returns the field that says how to fix what the line reports.
func Hint(fix string) Field { return String(hintKey, fix) }

// List returns an array with one object for each list of fields.
func List(key string, lists [][]Field) Field {
	objects := make(list, len(lists))
	for i, fields := range lists {
		objects[i] = fields
	}
	return Field{key, objects}
}

// MarshalJSON leaves line ends between its parts, which the encoder that calls it removes.
func (o object) MarshalJSON() ([]byte, error) {
	out := bytes.NewBufferString("{")
	to := newEncoder(out)
	for _, f := range o {
		if f.value == nil || f.value == text("") {
			continue
		}
		if out.Len() > 1 {
			out.WriteByte(',')
		}
		_ = to.Encode(f.key)
		out.WriteByte(':')
		if err := to.Encode(f.value); err != nil {
			return nil, err
		}
	}
	return append(out.Bytes(), '}'), nil
}

func labelsField(labels []Label) Field {
	if len(labels) == 0 {
		return Field{}
	}
	var fields object
	for _, label := range labels {
		fields = append(fields, String(label.Name, label.Value))
	}
	return Field{"logging.googleapis.com/labels", fields}
}

// Round returns d at a precision that suits a message.
func Round(d time.Duration) string {
	if d < time.Second {
		return d.Round(time.Millisecond).String()
	}
	return d.Round(100 * time.Millisecond).String()
}

// Count returns a number with its noun, such as "1 job" or "2 jobs".
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}
