package logging

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"
)

const burst = 20 * queueLines

func writeBurst(q *queue) {
	for range burst {
		_, _ = q.Write([]byte("a line of the log, long enough to fill a pipe\n"))
	}
	q.flush()
}

func TestARegularFileGetsEveryLineOfABurst(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	file, err := os.Create(filepath.Join(t.TempDir(), "log"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	q := newQueue(int(file.Fd()))
	writeBurst(q)
	if info, _ := file.Stat(); q.dropped > 0 || info.Size() != burst*46 {
		t.Fatalf("%d lines were dropped, and %d bytes written", q.dropped, info.Size())
	}
}

func TestAFullPipeLosesLinesAndBlocksNothing(t *testing.T) {
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer reader.Close()
	q := newQueue(int(writer.Fd()))
	if writeBurst(q); q.dropped == 0 {
		t.Fatal("no line was dropped")
	}
	runtime.KeepAlive(writer)
}

// A wait at each line would take this test past any timeout.
func TestAFileThatHangsIsWaitedForOnce(t *testing.T) {
	null, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer null.Close()
	q := &queue{fd: int(null.Fd()), lines: make(chan []byte, queueLines)} // writable, with no writer
	if writeBurst(q); q.dropped != burst-queueLines {
		t.Fatalf("%d lines were dropped", q.dropped)
	}
}
