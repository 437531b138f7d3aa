package procfs

import (
	"os"
	"testing"
)

func TestParseStat(t *testing.T) {
	const rest = " 7 8 9 0 -1 4194560 1 0 0 0 2 1 0 0 20 0 3 0 196716 1 909 18446744073709551615 1 1 1 0 0 0 2 4 16384 0 0 0 17\n"
	p, err := parseStat(5, []byte("5 (a) R 1 (b\n) T"+rest))
	if err != nil || p.Name != "a) R 1 (b\n" || p.State != Stopped || p.Parent != 7 || p.Group != 8 || p.Session != 9 ||
		p.Start != 196716 || p.Blocked != 2 || p.Ignored != 4 || !p.Caught.Has(15) {
		t.Fatalf("got %+v, %v", p, err)
	}
	if p, _ := parseStat(5, []byte("5 (a) Z"+rest)); p.State == Zombie {
		t.Fatal("a process whose other threads run was taken for a zombie")
	}
	if _, err := parseStat(5, nil); err == nil {
		t.Fatal("an empty file was read as a process")
	}
}

func TestNewborn(t *testing.T) {
	for start, want := range map[string]bool{
		"R 7 8 9 0 -1 4194368 1 0 0 0 0 0": true,
		"D 7 8 9 0 -1 4194368 1 0 0 0 0 0": true,
		"S 7 8 9 0 -1 4194368 1 0 0 0 0 0": false, // asleep
		"R 7 8 9 0 -1 4194368 1 0 0 0 0 1": false, // it has worked
		"R 7 8 9 0 -1 4194304 1 0 0 0 0 0": false, // it has executed
	} {
		if p, err := parseStat(5, []byte("5 (a) "+start+" 0\n")); err != nil || p.Newborn != want {
			t.Errorf("%s: got %+v, %v", start, p, err)
		}
	}
}

func TestDescends(t *testing.T) {
	for parent, want := range map[int]bool{os.Getppid(): true, os.Getpid(): false} {
		if got, err := Descends(os.Getpid(), func(p Process) bool { return p.Parent == parent }); got != want || err != nil {
			t.Errorf("below %d: %v, %v", parent, got, err)
		}
	}
}
