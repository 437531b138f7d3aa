package poll

import "time"

// Backdate moves the loop's start back, for a process that ran before its exec.
// No timer may be set yet.
func (l *Loop) Backdate(by time.Duration) { l.start = l.start.Add(-by) }
