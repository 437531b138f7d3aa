package e2e

import (
	"strings"
	"testing"

	"github.com/drainit/drainit/test/rig"
)

// Only root can read private/ and secret. The service's user is 7:8, and owns data/.
const linkFixture = `
mkdir -m 700 private; mkdir data; chown 7 data
for f in secret public mine grouped private/open; do echo A=hidden > $f; done
chmod 600 secret mine; chmod 640 grouped; chown 7 mine; chgrp 8 grouped
plant() { ln -s "$@"; chown -h 7 "$2"; }
`

func TestLinksLeadOnlyToWhatTheUserMayRead(t *testing.T) {
	t.Parallel()
	const kubernetes = `mkdir -m 777 k; mkdir k/..2027_01; cp -p secret k/..2027_01/f; ln -s ..2027_01 k/..data; ln -s ..data/f k/f`
	for _, c := range []struct {
		name, before, path string
		read               bool
	}{
		{"root's file", "", "secret", true},
		{"root's file in the user's directory", "cp -p secret data/f", "data/f", true},
		{"root's link", "ln -s $PWD/secret f", "f", true},
		{"a Secret or ConfigMap volume", kubernetes, "k/f", true},
		{"a descriptor", "exec 3< secret", "/dev/fd/3", true},
		{"a link to a public file", "plant ../public data/f", "data/f", true},
		{"a link to the user's file", "plant ../mine data/f", "data/f", true},
		{"a link to its group's file", "plant ../grouped data/f", "data/f", true},

		{"a link to root's file", "plant ../secret data/f", "data/f", false},
		{"a link into root's directory", "plant ../private/open data/f", "data/f", false},
		{"a link on the way", "plant .. data/up", "data/up/secret", false},
		{"a link to root's link", "ln -s secret f; plant ../f data/f", "data/f", false},
		{"root's link to a planted one", "ln -s data/f f; plant ../secret data/f", "f", false},
		{"root's link that the user could have renamed", "ln -s ../secret data/f", "data/f", false},
		{"a link into a Secret volume", kubernetes + "; plant ../k/f data/f", "data/f", false},
		{"a link behind /proc", "plant ../secret data/f", "/proc/self/cwd/data/f", false},
		{"a link to drainit's command line", "plant /proc/self/cmdline data/f", "data/f", false},
		{"a hard link", "ln secret data/f", "data/f", false},
	} {
		for _, flag := range []string{"--env-file ", "--env-defaults ", "--secret A --env A_FILE="} {
			parallel(t, c.name+" "+words(flag)[0], func(t *testing.T) {
				r := rig.Start(t, afterScript(t, linkFixture+c.before, words("drainit -u 7:8 "+flag+c.path+" printenv A")...))
				if c.read {
					r.Exits(0)
					r.Out.Has("hidden")
					return
				}
				r.Exits(125)
				rig.InOrder(t, r.Event("start_failed").Message, " is a link", "may not read")
				r.Out.Lacks("hidden")
				r.Err.Lacks("hidden")
			})
		}
	}
}

func TestLinksAreJudgedByTheUserThatTheServiceGets(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		flags flags
		want  string
	}{
		"with no --user":           {words("--env-file data/secret"), "hidden\n"},
		"named by an earlier flag": {words("--env U=7 --env-file data/mine -u ${U}"), "hidden\n"},
		"named later":              {words("--env-file data/public --env U=7 -u ${U}"), "hidden\n"},
		"root, until a later flag": {words("--env-file data/secret --env U=7 -u ${U:-0} --post-stop", "printenv A"), ""},
		"root, until a hook":       {words("--env-file data/secret -u ${U:-0} --pre-start", "sh -c 'echo U=7 > $DRAINIT_EXPORT'"), ""},
		"not known yet":            {words("--env-file data/secret --env U=7 -u ${U}"), ""},
		"a dangling link":          {words("--env-defaults data/missing --env A=set -u 7"), "set\n"},
		"a link to /dev/null":      {words("--env-file data/null --env A=set -u 7"), "set\n"},
		"a hook can still export":  {words("--env-file data/public -u 7 --pre-start", "sh -c 'echo A=${DRAINIT_EXPORT%/*} > $DRAINIT_EXPORT'"), "/proc/1/fd\n"},
	} {
		parallel(t, name, func(t *testing.T) {
			const links = "for f in secret mine public missing; do plant ../$f data/$f; done; plant /dev/null data/null"
			r := rig.Start(t, afterScript(t, linkFixture+links, append(flags{"drainit"}, with(c.flags, "printenv", "A")...)...))
			rig.Equal(t, "it fails", r.Wait() == 125, c.want == "")
			rig.Equal(t, "output", r.Out.String(), c.want)
		})
	}
}

func TestLinksToHooks(t *testing.T) {
	t.Parallel()
	const hooks = `mkdir bin; for f in bin/open private/hook; do echo 'echo hook ran' > $f; chmod 755 $f; done; `
	for _, c := range []struct {
		before, flag string
		runs         bool
	}{
		{"", "--pre-start private", true},
		{"mkdir -m 777 k; cp -pR private k/..2027; ln -s ..2027 k/..data; ln -s ..data/hook k/hook", "--pre-start k", true},
		{"plant ../bin/open data/hook", "--pre-start data", true},
		{"plant ../private/hook data/hook", "--pre-start data", false},
		{"plant ../private/hook data/hook", "--pre-start data/hook", false},
		{"plant ../private/hook data/hook", "--env PATH=data --pre-start hook", false},
		{"plant ../private/hook data/hook", "--wait-for exec:data/hook", false},
		{"plant ../private data/hooks", "--pre-start data/hooks", false},
	} {
		parallel(t, c.flag, func(t *testing.T) {
			r := rig.Start(t, afterScript(t, linkFixture+hooks+c.before, words("drainit -u 7 "+c.flag+" true")...))
			rig.Equal(t, "it starts", r.Wait() == 0, c.runs)
			rig.Equal(t, "the hook ran", strings.Contains(r.Out.String(), "hook ran"), c.runs)
			rig.Equal(t, "it names the link", strings.Contains(r.Err.String(), " is a link"), !c.runs)
		})
	}
}
