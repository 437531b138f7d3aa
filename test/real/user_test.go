//go:build real

package real

import (
	"os"
	"slices"
	"testing"

	"github.com/drainit/drainit/test/rig"
)

// Each runtime has its own credentials, /proc and file systems.
func TestUserDropInAContainer(t *testing.T) {
	t.Parallel()
	const script = `echo "$(id -u) $(id -G) $(stat -c %u /data/cache) $(stat -c %u /old/sub/file /old/settings /old/env | uniq) $A $B [$(cat /proc/1/environ /proc/1/cmdline | grep -c hidde[n])]" > /proc/1/fd/1`
	for name, engine := range map[string]words{"runc": nil, "gVisor": gVisor} {
		t.Run(name, func(t *testing.T) {
			rig.Need(t, "runsc")
			p := newPodman(t, engine...)
			p.build("FROM scratch\nCOPY drainit /\nENV PATH=/ PW=hidden\n")
			volume := rig.Dir(t)
			rig.WriteFile(t, volume, "sub/file", "", 0o600)
			rig.WriteFile(t, volume, "settings", "B=linked\n", 0o644)
			rig.Must(t, os.Symlink("/old/settings", volume+"/env"))
			r := p.start(slices.Concat(words{"--network", "none", "--group-add", "2000", "-v", "/bin/busybox:/sh:ro", "-v", volume + ":/old", "test", "drainit"}, words{
				"--chown", "/old", "--env-file", "/old/env",
				"--pre-start", "sh -c 'echo PW= > $DRAINIT_EXPORT'", "--mkdir", "/data/cache", "--user", "1234", "--health-addr", "8081",
				"--setup", "sh -c 'echo A=exported > $DRAINIT_EXPORT'", "sh", "-c", script,
			})...)
			r.Exits(0)
			r.Out.Has("1234 1234 2000 1234 1234 exported linked [0]")
			r.Err.Lacks("WARNING")
		})
	}
}
