package sockets

import "time"

// The kernel cannot tell the end of a reply from a pause in it, so a connection
// counts as idle only after a silence, whose length depends on what it has shown.
const (
	// quiet is the usual silence. It keeps the stop within 0.5 s of the last reply.
	quiet = 300 * time.Millisecond
	// firstWatch is how long a connection that was lately active is watched at
	// the start, in case it is in a pause.
	firstWatch = 400 * time.Millisecond
	// longPause is what "lately" means, and the silence for a reply that seems
	// to have been coming in pieces.
	longPause = 2 * time.Second
	// maxSilence bounds the silence for a reply whose pauses have been timed.
	maxSilence = 5 * time.Second
)

// history is what earlier looks have shown of a connection's present request.
type history struct {
	segmentsIn, segmentsOut uint32
	replying                bool
	sentAt                  time.Duration
	longestPause, silence   time.Duration
}

func (s socket) replying() bool { return s.segmentsOut > 0 && s.sinceSent <= s.sinceReceived }

// firstHistory guesses from the first look of a stop.
func firstHistory(s socket, now time.Duration) history {
	h := history{}.next(s, now)
	if h.replying && s.sinceSent < longPause {
		h.silence = s.sinceSent + firstWatch
		if s.segmentsOut > 1 && s.sinceReceived-s.sinceSent > quiet {
			h.silence = max(h.silence, longPause)
		}
	}
	return h
}

// next returns the history after another look.
func (h history) next(s socket, now time.Duration) history {
	switch {
	case h.silence == 0 || s.segmentsIn != h.segmentsIn: // a new request
		h = history{silence: quiet}
	case s.segmentsOut != h.segmentsOut && h.replying:
		h.longestPause = max(h.longestPause, now-s.sinceSent-h.sentAt)
		h.silence = min(max(2*h.longestPause, quiet), maxSilence)
	}
	h.segmentsIn, h.segmentsOut, h.replying, h.sentAt = s.segmentsIn, s.segmentsOut, s.replying(), now-s.sinceSent
	return h
}
