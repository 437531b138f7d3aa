package program

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

func split(text string) ([]string, error) {
	line, err := ParseLine(text)
	if err != nil {
		return nil, err
	}
	return line.Words(nil)
}

func TestSplitReadsWhatQuoteWrites(t *testing.T) {
	words := []string{"plain", "", "a b", "it's", `"\n$x`, "a;b|c", "(#)"}
	if got, err := split(Quote(words)); !slices.Equal(got, words) {
		t.Fatalf("%s reads as %q, %v", Quote(words), got, err)
	}
}

func TestSplitAgreesWithSh(t *testing.T) {
	for _, line := range []string{`a "\d+\n" \n\ x`, `"\"\\\$" 'it'\''s' ""`, "a \\\n  b 'c\nd'", `sh -c 'a "$(b)"; c'`} {
		want, err := exec.Command("sh", "-c", `printf '%s\0' `+line).Output()
		if got, _ := split(line); err != nil || strings.Join(got, "\x00")+"\x00" != string(want) {
			t.Errorf("%s reads as %q; sh reads %q, %v", line, got, want, err)
		}
	}
}

func TestSplitRefusesWhatNeedsAShell(t *testing.T) {
	for _, line := range []string{"a && b", "a | b", "a; b", "a > f", "a 2>&1", "a &", "a 'open", " ", "a\nb", "a $(b)", "a `b`", "A=1 b", "(a)", `a \`, `a "b\"`} {
		if words, err := split(line); err == nil {
			t.Errorf("%q reads as %q", line, words)
		}
	}
}
