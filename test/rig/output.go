package rig

import (
	"io"
	"strconv"
	"strings"
	"sync"
	"testing"
)

// Output collects a stream, so that a test can wait for text to appear in it.
type Output struct {
	t       testing.TB
	mu      sync.Mutex
	text    strings.Builder
	changed chan struct{} // closed and replaced at each write
	ended   chan struct{}
}

// Watch collects what reader gives, and closes it at its end.
func Watch(t testing.TB, reader io.ReadCloser) *Output {
	o := &Output{t: t, changed: make(chan struct{}), ended: make(chan struct{})}
	go func() {
		_, _ = io.Copy(o, reader)
		_ = reader.Close()
		close(o.ended)
		_, _ = o.Write(nil)
	}()
	return o
}

func (o *Output) Write(data []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	close(o.changed)
	o.changed = make(chan struct{})
	return o.text.Write(data)
}

func (o *Output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

func (o *Output) tail() string {
	text := o.String()
	return text[max(len(text)-6000, 0):]
}

// Count returns how often text has appeared.
func (o *Output) Count(text string) int { return strings.Count(o.String(), text) }

// Await waits for text to appear.
func (o *Output) Await(text string) {
	o.t.Helper()
	o.AwaitCount(text, 1)
}

// AwaitCount waits for text to have appeared n times.
func (o *Output) AwaitCount(text string, n int) {
	o.t.Helper()
	o.awaitThat(strconv.Itoa(n)+" of "+strconv.Quote(text), func(all string) bool { return strings.Count(all, text) >= n })
}

// AwaitEnd waits for every writer to close the stream.
func (o *Output) AwaitEnd() {
	o.t.Helper()
	Receive(o.t, "the end of the output", o.ended)
}

func (o *Output) awaitThat(what string, holds func(string) bool) {
	o.t.Helper()
	limit := deadline()
	for ended := false; ; {
		o.mu.Lock()
		text, changed := o.text.String(), o.changed
		o.mu.Unlock()
		if holds(text) {
			return
		}
		if ended {
			o.t.Fatalf("the output ended without %s:\n%s", what, o.tail())
		}
		select {
		case <-changed:
		case <-o.ended:
			ended = true
		case <-limit:
			o.t.Fatalf("gave up waiting for %s:\n%s", what, o.tail())
		}
	}
}

// Has fails the test unless the texts have appeared, in order.
func (o *Output) Has(texts ...string) {
	o.t.Helper()
	InOrder(o.t, o.String(), texts...)
}

// Lacks fails the test if any of the texts has appeared.
func (o *Output) Lacks(texts ...string) {
	o.t.Helper()
	for _, text := range texts {
		if o.Count(text) > 0 {
			o.t.Fatalf("the output has %q:\n%s", text, o.tail())
		}
	}
}
