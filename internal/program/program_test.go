package program

import (
	"debug/elf"
	"io"
	"os"
	"runtime"
	"strings"
	"testing"
)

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
