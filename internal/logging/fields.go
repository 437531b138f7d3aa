package logging

import (
	"time"

	"go.uber.org/zap/zapcore"
)

// Field is one key and value of a JSON line.
type Field = zapcore.Field

const hintKey = "hint"

// String returns a text field, which is left out when empty.
func String(key, value string) Field {
	if value == "" {
		return Field{Type: zapcore.SkipType}
	}
	return Field{Key: key, Type: zapcore.StringType, String: value}
}

// Int returns a number field.
func Int[N int | int64](key string, value N) Field {
	return Field{Key: key, Type: zapcore.Int64Type, Integer: int64(value)}
}

// Bool returns a true or false field.
func Bool(key string, value bool) Field {
	field := Field{Key: key, Type: zapcore.BoolType}
	if value {
		field.Integer = 1
	}
	return field
}

// Millis returns a duration as a number of milliseconds.
func Millis(key string, d time.Duration) Field {
	return Int(key, d.Milliseconds())
}

// Hint returns the field that says how to fix what the line reports.
func Hint(fix string) Field { return String(hintKey, fix) }

// List returns an array with one object for each list of fields.
func List(key string, objects [][]Field) Field {
	array := zapcore.ArrayMarshalerFunc(func(to zapcore.ArrayEncoder) error {
		for _, fields := range objects {
			_ = to.AppendObject(object(fields))
		}
		return nil
	})
	return Field{Key: key, Type: zapcore.ArrayMarshalerType, Interface: array}
}

type object []Field

func (o object) MarshalLogObject(to zapcore.ObjectEncoder) error {
	for _, field := range o {
		field.AddTo(to)
	}
	return nil
}

func labelsField(labels []Label) Field {
	var fields object
	for _, label := range labels {
		fields = append(fields, String(label.Name, label.Value))
	}
	return Field{Key: "logging.googleapis.com/labels", Type: zapcore.ObjectMarshalerType, Interface: fields}
}

// Round returns d at a precision that suits a message.
func Round(d time.Duration) string {
	if d < time.Second {
		return d.Round(time.Millisecond).String()
	}
	return d.Round(100 * time.Millisecond).String()
}
