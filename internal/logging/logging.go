// Package logging writes drainit's own lines to stderr without ever waiting
// for it.
package logging

import (
	"encoding/json"
	"io"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"github.com/drainit/drainit/internal/hint"
)

// Level is a line's severity.
type Level int

// The levels. The zero value is the default.
const (
	DebugLevel Level = iota - 1
	InfoLevel
	WarnLevel
	ErrorLevel
)

// String returns Cloud Logging's name for the level.
func (l Level) String() string { return [...]string{"DEBUG", "INFO", "WARNING", "ERROR"}[l-DebugLevel] }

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
	Level  Level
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
	l.Log(DebugLevel, event, message, fields...)
}

// Info logs a step of the lifecycle.
func (l *Logger) Info(event Event, message string, fields ...Field) {
	l.Log(InfoLevel, event, message, fields...)
}

// Warn logs something that may cost work.
func (l *Logger) Warn(event Event, message string, fields ...Field) {
	l.Log(WarnLevel, event, message, fields...)
}

// Fail logs err, with its hint, as an error.
func (l *Logger) Fail(event Event, err error, fields ...Field) {
	l.Log(ErrorLevel, event, err.Error(), append(fields, Hint(hint.Of(err)))...)
}

// Verbose reports whether debug lines are written.
func (l *Logger) Verbose() bool { return l.options.Level <= DebugLevel }

// Log writes one event at the given level.
func (l *Logger) Log(level Level, event Event, message string, fields ...Field) {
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
		_ = newEncoder(l.queue).Encode(append(object{
			String("severity", level.String()), String("time", time.Now().UTC().Format("2006-01-02T15:04:05.000000Z")),
			String("logger", "drainit"), String("message", message), labelsField(l.options.Labels), String("event", string(event)),
		}, fields...))
		return
	}
	fix := ""
	for _, field := range fields {
		if hint, is := field.value.(text); is && field.key == hintKey {
			fix = string(hint)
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
}

func newEncoder(to io.Writer) *json.Encoder {
	encoder := json.NewEncoder(to)
	encoder.SetEscapeHTML(false)
	return encoder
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
