package logging

import (
	"encoding/json"
	"io"
	"os"
	"testing"

	"github.com/drainit/drainit/internal/hint"
)

const hostile = "a\n{\"severity\":\"ERROR\"}\x1b[2J\u202e"

func logged(t *testing.T, format Format) []byte {
	t.Helper()
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	log := New(Options{Format: format, Descriptor: int(writer.Fd())})
	log.Debug(Fallback, "below the level")
	log.Fail(StartFailed, hint.New(hostile, hostile))
	log.Flush()
	_ = writer.Close()
	text, _ := io.ReadAll(reader)
	return text
}

func TestUsersTextStaysText(t *testing.T) {
	const escaped = `a\n{"severity":"ERROR"}\x1b[2J\u202e`
	if got, want := string(logged(t, Text)), "drainit: "+escaped+"\ndrainit: hint: "+escaped+"\n"; got != want {
		t.Errorf("as text: got %q, want %q", got, want)
	}
	var line map[string]string
	if err := json.Unmarshal(logged(t, Auto), &line); err != nil || line["message"] != hostile || line["hint"] != hostile ||
		line["event"] != "start_failed" || line["severity"] != "ERROR" || line["logger"] != "drainit" || line["time"] == "" {
		t.Errorf("as JSON: got %q, %v", line, err)
	}
}
