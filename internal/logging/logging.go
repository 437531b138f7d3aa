// Package logging writes drainit's own lines to stderr without ever waiting
// for it. It uses zapcore alone, because package zap imports net/http.
package logging

import (
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"go.uber.org/zap/zapcore"
	"golang.org/x/sys/unix"

	"github.com/drainit/drainit/internal/hint"
)

// Format is how lines are written.
type Format string

// Auto is Text on a terminal and JSON elsewhere.
const (
	Auto Format = "auto"
	JSON Format = "json"
	Text Format = "text"
)

// Label is a name and value that every JSON line carries for Cloud Logging.
type Label struct{ Name, Value string }

// Options configure a Logger.
type Options struct {
	Level  zapcore.Level
	Format Format
	Labels []Label
	// Descriptor receives the lines. Zero means stderr.
	Descriptor int
}

// Logger writes one line for each event. A message must make sense alone: as
// text, the only field shown is the hint.
type Logger struct {
	options Options
	queue   *queue
	core    zapcore.Core // for JSON only
}

// New returns a logger. It costs nothing until the first line.
func New(options Options) *Logger {
	if options.Descriptor == 0 {
		options.Descriptor = unix.Stderr
	}
	return &Logger{options: options}
}

// Debug logs detail that -v asks for.
func (l *Logger) Debug(event Event, message string, fields ...Field) {
	l.Log(zapcore.DebugLevel, event, message, fields...)
}

// Info logs a step of the lifecycle.
func (l *Logger) Info(event Event, message string, fields ...Field) {
	l.Log(zapcore.InfoLevel, event, message, fields...)
}

// Warn logs something that may cost work.
func (l *Logger) Warn(event Event, message string, fields ...Field) {
	l.Log(zapcore.WarnLevel, event, message, fields...)
}

// Fail logs err, with its hint, as an error.
func (l *Logger) Fail(event Event, err error, fields ...Field) {
	l.Log(zapcore.ErrorLevel, event, err.Error(), append(fields, Hint(hint.Of(err)))...)
}

// Verbose reports whether debug lines are written.
func (l *Logger) Verbose() bool { return l.options.Level <= zapcore.DebugLevel }

// Log writes one event at the given level.
func (l *Logger) Log(level zapcore.Level, event Event, message string, fields ...Field) {
	if level < l.options.Level {
		return
	}
	if l.queue == nil {
		l.open()
	}
	if dropped := l.queue.takeDropped(); dropped > 0 {
		l.Warn(LinesDropped, "dropped "+strconv.Itoa(dropped)+" log lines while stderr was full")
	}
	if l.options.Format == JSON {
		entry := zapcore.Entry{Level: level, Time: time.Now().UTC(), LoggerName: "drainit", Message: message}
		_ = l.core.Write(entry, append([]Field{String("event", string(event))}, fields...))
		return
	}
	fix := ""
	for _, field := range fields {
		if field.Key == hintKey {
			fix = field.String
		}
	}
	_, _ = l.queue.Write(AsText(message, fix))
}

// AsText returns a message, and its hint if it has one, as lines for a person.
func AsText(message, fix string) []byte {
	text := "drainit: " + Printable(message) + "\n"
	if fix != "" {
		text += "drainit: hint: " + Printable(fix) + "\n"
	}
	return []byte(text)
}

// Flush gives stderr a short time to take the lines that are still queued.
func (l *Logger) Flush() {
	if l.queue != nil {
		l.queue.flush()
	}
}

func (l *Logger) open() {
	l.queue = newQueue(l.options.Descriptor)
	if l.options.Format == Auto {
		l.options.Format = JSON
		if _, err := unix.IoctlGetTermios(l.options.Descriptor, unix.TCGETS); err == nil {
			l.options.Format = Text
		}
	}
	if l.options.Format == Text {
		return
	}
	config := zapcore.EncoderConfig{NameKey: "logger", MessageKey: "message"}
	config.TimeKey, config.EncodeTime = "time", zapcore.TimeEncoderOfLayout("2006-01-02T15:04:05.000000Z")
	config.LevelKey, config.EncodeLevel = "severity", encodeSeverity
	l.core = zapcore.NewCore(zapcore.NewJSONEncoder(config), l.queue, l.options.Level)
	if len(l.options.Labels) > 0 {
		l.core = l.core.With([]Field{labelsField(l.options.Labels)})
	}
}

// encodeSeverity uses Cloud Logging's names.
func encodeSeverity(level zapcore.Level, to zapcore.PrimitiveArrayEncoder) {
	if level == zapcore.WarnLevel {
		to.AppendString("WARNING")
	} else {
		to.AppendString(level.CapitalString())
	}
}

// Printable escapes what could end a line or steer a terminal.
func Printable(text string) string {
	var out strings.Builder
	for _, r := range text {
		if strconv.IsPrint(r) || r == utf8.RuneError {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}
