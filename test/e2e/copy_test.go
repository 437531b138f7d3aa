package e2e

import (
	"os"
	"testing"

	"github.com/drainit/drainit/test/rig"
)

func TestCopyLeavesABinaryThatAnyUserCanRun(t *testing.T) {
	t.Parallel()
	notFor(t, "arm64")
	for argument, file := range map[string]string{".": "drainit", "./": "drainit", "my init": "my init"} {
		dir := rig.Dir(t)
		copyTo := rig.Spec{Setup: rig.Setup{Umask: 0o077}, Dir: dir, Args: flags{"copy", argument}}
		rig.Start(t, copyTo).Exits(0)
		running := rig.Start(t, rig.Spec{Program: dir + "/" + file, Args: flags{"puppet", "worker", "-drain", "0s"}})
		running.Out.Await("worker ready")
		rig.Start(t, copyTo).Exits(0) // an init container may run twice
		running.Stops(0)

		entries, err := os.ReadDir(dir)
		rig.Must(t, err)
		rig.Equal(t, "files", len(entries), 1)
		info, err := entries[0].Info()
		rig.Must(t, err)
		rig.Equal(t, "mode", info.Mode(), 0o755)
		rig.Equal(t, "the same bytes", rig.ReadFile(t, dir+"/"+file) == rig.ReadFile(t, rig.Drainit()), true)
	}
}

func TestCopySaysWhyItCannot(t *testing.T) {
	t.Parallel()
	notFor(t, "arm64")
	dir := rig.Dir(t)
	rig.Must(t, os.Symlink("elsewhere", dir+"/link"))
	for _, c := range []struct {
		setup rig.Setup
		args  flags
		says  string
	}{
		{args: nil, says: "takes one path"},
		{args: flags{""}, says: "takes one path"},
		{args: flags{"a", "b"}, says: "takes one path"},
		{args: flags{"missing/drainit"}, says: "missing/drainit: no such file"},
		{args: flags{"missing/"}, says: "missing/: no such file"},
		{args: flags{"link"}, says: "not a plain file"},
		{setup: rig.Setup{ReadOnly: true}, args: flags{"/dev/shm"}, says: "/dev/shm/drainit: read-only file system"},
		{setup: rig.Setup{Proc: rig.NoProc}, args: flags{"."}, says: "mount /proc"},
	} {
		r := rig.Start(t, rig.Spec{Setup: c.setup, Dir: dir, Args: append(flags{"copy"}, c.args...)})
		r.Exits(125)
		r.Err.Has(c.says)
	}
	entries, err := os.ReadDir(dir)
	rig.Must(t, err)
	rig.Equal(t, "files", len(entries), 1)
}
