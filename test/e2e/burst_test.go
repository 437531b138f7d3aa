package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/drainit/drainit/test/rig"
)

func TestLogBurstReachesARegularFileWhole(t *testing.T) {
	t.Parallel()
	log, err := os.Create(filepath.Join(rig.Dir(t), "log"))
	rig.Must(t, err)
	defer log.Close()
	r := rig.Start(t, rig.Spec{Stderr: log, Args: with(flags{"-v", "-w"}, "sh", "-c",
		`echo ready; read go; i=0; while [ $((i += 1)) -le 1000 ]; do (: &); done; echo orphaned; read go`)})
	r.Out.Await("ready")
	r.Signal(syscall.SIGSTOP) // so that it finds all the orphans at once
	r.Tell("")
	r.Out.Await("orphaned")
	r.Signal(syscall.SIGCONT)
	rig.Eventually(t, "a line for each orphan", func() bool { return strings.Count(rig.ReadFile(t, log.Name()), "orphan_reaped") == 1000 })
	r.Tell("")
	r.Exits(0)
}
