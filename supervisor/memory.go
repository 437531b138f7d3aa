package supervisor

import (
	"fmt"
	"strconv"
	"syscall"

	"go.uber.org/zap/zapcore"

	"github.com/drainit/drainit/internal/logging"
	"github.com/drainit/drainit/internal/memory"
	"github.com/drainit/drainit/internal/self"
	"github.com/drainit/drainit/supervisor/lifecycle"
)

// memoryWatch begins a stop at the mark of --stop-at-memory, and counts the kernel's kills.
type memoryWatch struct {
	*site
	group memory.Group
	watch *memory.Watch // nil with no mark
}

// prepare refuses a mark that cannot be watched.
func (m *memoryWatch) prepare() (err error) {
	if m.config.MemoryMark.IsSet() {
		m.group = memory.Find("")
		m.watch, err = m.group.Watch(m.loop, m.config.MemoryMark, m.reached)
	}
	return err
}

func (m *memoryWatch) start() {
	if m.watch == nil {
		m.group = memory.Find("")
	} else {
		m.watch.Start()
	}
}

func (m *memoryWatch) stop() {
	if m.watch != nil {
		m.watch.Stop()
	}
}

func (m *memoryWatch) reached(r memory.Reached) {
	m.log.Warn(logging.MemoryHigh, "the working set of "+memory.Format(r.WorkingSet)+" has reached the mark of "+memory.Format(r.Mark),
		logging.Int("working_set_bytes", r.WorkingSet), logging.Int("mark_bytes", r.Mark))
	m.emit(lifecycle.MemoryHigh{})
}

// outOfMemory tells an OOM kill from a timeout, which has the same code. Only
// as PID 1 is the cgroup sure to be the service's alone, so elsewhere the
// service's own status must agree.
func (j *journal) outOfMemory() {
	killed := j.ended.Code() == 128+int(syscall.SIGKILL) && !j.state.Killed
	if !killed && self.PID != 1 || j.memory.group.Kills() == 0 {
		return
	}
	message := "the kernel's OOM killer ended the service: it ran out of memory"
	if !killed {
		message = "the kernel's OOM killer ended " + strconv.Itoa(j.memory.group.Kills()) + " of the container's processes: it ran out of memory"
	}
	fields := []logging.Field{logging.Hint("raise the memory limit, or use less; files in an in-memory file system count too")}
	if limit := j.memory.group.Limit(); limit > 0 {
		message += fmt.Sprintf(" (the limit is %d MiB)", limit>>20)
		fields = append(fields, logging.Int("memory_limit_bytes", limit))
	}
	j.log.Log(zapcore.ErrorLevel, logging.OutOfMemory, message, fields...)
}
