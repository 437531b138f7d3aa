package e2e

import (
	"testing"

	"github.com/drainit/drainit/test/rig"
)

func TestPostStopAfterAFailedStartHasTheServicesRights(t *testing.T) {
	t.Parallel()
	const report = `sh -c 'echo $DRAINIT_EXIT_CODE $(id -u) $(id -G) $(umask) $HOME $(basename $PWD) $(grep -c "^Cap[IPEA].*:.0*$" /proc/self/status) > /dev/stdout'`
	for failure, code := range map[string]string{
		"--env-file missing":                     "125",
		"--wait-for file:no --wait-timeout 50ms": "125",
		"--pre-start false":                      "1",
		"--mkdir passwd":                         "125",
		"--setup false":                          "1",
		"--env PATH=/usr/bin:/bin":               "127", // the service is not found
	} {
		parallel(t, failure, func(t *testing.T) {
			spec := inImage(t, words("setpriv --groups 0,6 drainit -u app --umask 027 --chdir app "+failure+" --post-stop", report, "puppet")...)
			rig.WriteFile(t, spec.Dir, "app/file", "", 0o644)
			r := rig.Start(t, spec)
			rig.Equal(t, "it fails", r.Wait() != 0, true)
			rig.Equal(t, "report", r.Out.String(), code+" 1200 1300 1400 0027 /home/app app 4\n")
		})
	}
}

func TestPostStopAfterAFailedStartReadsNothingThatTheServiceWouldNot(t *testing.T) {
	t.Parallel()
	script := `echo PW=hidden > env; echo hidden > secret; chmod 600 env secret; export INHERITED=hidden S_FILE=secret SIDECAR=8080
		echo 'echo told $1; env; cat /proc/1/cmdline /proc/1/environ /proc/1/task/*/environ; head -c0 /proc/1/mem && echo hidden' > quit`
	r := rig.Start(t, afterScript(t, script, words("drainit -u 7 --env-file env --secret S --env FLAG=hidden --chdir missing --pre-start",
		"false hidden", "--post-stop", "sh quit ${SIDECAR}", "true")...))
	r.Exits(1)
	r.Out.Has("told 8080", "PATH=")
	r.Out.Lacks("hidden")
}

func TestPostStopAfterAFailedWaitHasTheWholeEnvironment(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, afterScript(t, "", words("drainit --env U=7 -u ${U} --wait-for file:no --wait-timeout 50ms --post-stop env true")...))
	r.Exits(125)
	r.Out.Has("U=7\n")
}

func TestPostStopIsNotRunAsAnotherUserThanTheServices(t *testing.T) {
	t.Parallel()
	for _, command := range []string{
		"drainit -u no-such-user",
		"setpriv --bounding-set -setuid drainit -u 7",
		"unshare --user --map-root-user drainit -u 7",
		"drainit -u ${U:-0} --env-file missing",
		"drainit -u ${U:-0} --pre-start false",
	} {
		parallel(t, command, func(t *testing.T) {
			r := rig.Start(t, afterScript(t, "", words(command+" --post-stop id true")...))
			rig.Equal(t, "it fails", r.Wait() != 0, true)
			rig.Equal(t, "output", r.Out.String(), "")
			rig.InOrder(t, r.Event("hook_failed").Message, "--post-stop", "not run")
		})
	}
}

func TestPostStopAfterAFailedStartWithNoUser(t *testing.T) {
	t.Parallel()
	r := rig.Drain(t, "--pre-start", "sh -c 'exit 9'", "--post-stop", "printenv DRAINIT_EXIT_CODE", "true")
	r.Exits(9)
	rig.Equal(t, "output", r.Out.String(), "9\n")
}
