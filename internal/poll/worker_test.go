package poll

import (
	"runtime"
	"testing"
	"time"
)

// BenchmarkOffload is the delay that a job adds in drainit, where the loop is
// locked to its thread and there is one processor. The loop is busy first, as at
// the start, which lets the runtime's monitor fall asleep.
func BenchmarkOffload(b *testing.B) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	l, err := New()
	if err != nil {
		b.Fatal(err)
	}
	var total time.Duration
	for b.Loop() {
		for until := l.Now() + 5*time.Millisecond; l.Now() < until; {
			continue
		}
		began, ended := l.Now(), false
		for l.Offload(func() {}, func() { ended = true }); !ended; {
			l.Turn()
		}
		total += l.Now() - began
	}
	b.ReportMetric(float64(total)/float64(b.N), "ns/op")
}
