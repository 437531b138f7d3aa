//go:build real

package real

import (
	"slices"
	"testing"

	"github.com/drainit/drainit/test/rig"
)

// Each runtime has its own credentials, /proc and file systems.
func TestUserDropInAContainer(t *testing.T) {
	t.Parallel()
	const script = `echo "$(id -u) $(id -G) $(stat -c %u /data/cache) $A [$(cat /proc/1/environ /proc/1/cmdline | grep -c hidde[n])]" > /proc/1/fd/1`
	for name, engine := range map[string]words{"runc": nil, "gVisor": gVisor} {
		t.Run(name, func(t *testing.T) {
			rig.Need(t, "runsc")
			p := newPodman(t, engine...)
			p.build("FROM scratch\nCOPY drainit /\nENV PATH=/ PW=hidden\n")
			r := p.start(slices.Concat(words{"--network", "none", "--group-add", "2000", "-v", "/bin/busybox:/sh:ro", "test", "drainit"}, words{
				"--pre-start", "sh -c 'echo PW= > $DRAINIT_EXPORT'", "--mkdir", "/data/cache", "--user", "1234", "--health-addr", "8081",
				"--setup", "sh -c 'echo A=exported > $DRAINIT_EXPORT'", "sh", "-c", script,
			})...)
			r.Exits(0)
			r.Out.Has("1234 1234 2000 1234 exported [0]")
			r.Err.Lacks("WARNING")
		})
	}
}
