package program

import (
	"debug/elf"
	"io"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"testing"
)

func TestSplitReadsWhatQuoteWrites(t *testing.T) {
	words := []string{"plain", "", "a b", "it's", `"\n$x`, "a;b|c", "(#)"}
	if got, err := Split(Quote(words)); !slices.Equal(got, words) {
		t.Fatalf("%s reads as %q, %v", Quote(words), got, err)
	}
}

func TestSplitAgreesWithSh(t *testing.T) {
	for _, line := range []string{`a "\d+\n" \n\ x`, `"\"\\\$" 'it'\''s' ""`, "a \\\n  b 'c\nd'", `sh -c 'a "$(b)"; c'`} {
		want, err := exec.Command("sh", "-c", `printf '%s\0' `+line).Output()
		if got, _ := Split(line); err != nil || strings.Join(got, "\x00")+"\x00" != string(want) {
			t.Errorf("%s reads as %q; sh reads %q, %v", line, got, want, err)
		}
	}
}

func TestSplitRefusesWhatNeedsAShell(t *testing.T) {
	for _, line := range []string{"a && b", "a | b", "a; b", "a > f", "a 2>&1", "a &", "a 'open", " ", "a\nb", "a $(b)", "a `b`", "A=1 b"} {
		if words, err := Split(line); err == nil {
			t.Errorf("%q reads as %q", line, words)
		}
	}
}

func TestParseELFAgreesWithTheStandardLibrary(t *testing.T) {
	file, err := elf.Open("/bin/sh")
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	var loader []byte
	if section := file.Section(".interp"); section != nil {
		loader, _ = io.ReadAll(section.Open())
	}
	if got, is := parseELF(inspect("/bin/sh", "").head); !is || got.cpu != runtime.GOARCH || got.loader != strings.TrimRight(string(loader), "\x00") {
		t.Fatalf("got %+v, want the loader %s", got, loader)
	}
}

func FuzzELF(f *testing.F) {
	shell, _ := os.ReadFile("/bin/sh")
	f.Add(shell[:min(len(shell), 1024)])
	f.Fuzz(func(t *testing.T, head []byte) {
		if got, _ := parseELF(head); !strings.Contains(string(head), got.loader) {
			t.Fatalf("the loader %q is not in the file", got.loader)
		}
	})
}
