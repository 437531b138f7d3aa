package logging

import (
	"bytes"
	"encoding/json"
	"slices"
	"time"
)

// Field is one key and value of a JSON line. The zero value is left out.
type Field struct {
	key    string
	text   string
	encode func(*json.Encoder) error
}

const hintKey = "hint"

func field[V string | int64 | bool | object | []object](key string, value V) Field {
	return Field{key: key, encode: func(to *json.Encoder) error { return to.Encode(value) }}
}

// String returns a text field, which is left out when empty.
func String(key, value string) Field {
	if value == "" {
		return Field{}
	}
	f := field(key, value)
	f.text = value
	return f
}

// Int returns a number field.
func Int[N int | int64](key string, value N) Field { return field(key, int64(value)) }

// Bool returns a true or false field.
func Bool(key string, value bool) Field { return field(key, value) }

// Millis returns a duration as a number of milliseconds.
func Millis(key string, d time.Duration) Field { return Int(key, d.Milliseconds()) }

// Hint returns the field that says how to fix what the line reports.
func Hint(fix string) Field { return String(hintKey, fix) }

// List returns an array with one object for each list of fields.
func List(key string, lists [][]Field) Field {
	objects := make([]object, len(lists))
	for i, fields := range lists {
		objects[i] = fields
	}
	return field(key, objects)
}

// object keeps its keys in order, which a map would not.
type object []Field

// MarshalJSON leaves line ends between its parts, which the encoder that calls it removes.
func (o object) MarshalJSON() ([]byte, error) {
	out := bytes.NewBufferString("{")
	to := newEncoder(out)
	for i, f := range slices.DeleteFunc(slices.Clone(o), func(f Field) bool { return f.encode == nil }) {
		if i > 0 {
			out.WriteByte(',')
		}
		_ = to.Encode(f.key)
		out.WriteByte(':')
		if err := f.encode(to); err != nil {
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
	return field("logging.googleapis.com/labels", fields)
}

// Round returns d at a precision that suits a message.
func Round(d time.Duration) string {
	if d < time.Second {
		return d.Round(time.Millisecond).String()
	}
	return d.Round(100 * time.Millisecond).String()
}
