package known

import (
	"slices"
	"strings"
)

// The conditions that rows of the table put on a process. They compare whole arguments.

func not(holds func(Identity) bool) func(Identity) bool {
	return func(id Identity) bool { return !holds(id) }
}

func hasArgument(anyOf ...string) func(Identity) bool {
	return func(id Identity) bool {
		return slices.ContainsFunc(id.Args, func(arg string) bool { return slices.Contains(anyOf, arg) })
	}
}

func runsScript(pathEnd string) func(Identity) bool {
	return func(id Identity) bool { return strings.HasSuffix(id.script(), pathEnd) }
}

// isTmuxClient goes by the name, since the server is forked from a client and keeps its arguments.
func isTmuxClient(id Identity) bool { return id.name == "tmux: client" }

func isApplet(id Identity) bool { return slices.Contains(multiCall, id.executable) }

// hasOwnOption matches any of the one-letter or long options, before the command that a launcher runs.
func hasOwnOption(letters string, long ...string) func(Identity) bool {
	return func(id Identity) bool {
		return id.hasOption(letters) || slices.ContainsFunc(id.options(), func(option string) bool {
			name, _, _ := strings.Cut(option, "=")
			return slices.Contains(long, name)
		})
	}
}

// hasGracefulHook finds --hook-master-start "unix_signal:15 gracefully_kill_them_all", with which uWSGI drains on TERM.
func hasGracefulHook(id Identity) bool {
	return slices.ContainsFunc(id.Args, func(arg string) bool { return slices.Contains(strings.Fields(arg), "gracefully_kill_them_all") })
}

// isMaster knows unicorn's master by its title, such as "unicorn master -c unicorn.rb".
func isMaster(id Identity) bool { return slices.Contains(strings.Fields(id.title), "master") }

// hasResqueTitle finds "resque-2.6.0: Waiting for mail". RESQUE_PROCLINE_PREFIX is put straight in front of that.
func hasResqueTitle(id Identity) bool {
	_, rest, _ := strings.Cut(id.title, "resque-")
	version, _, found := strings.Cut(rest, ": ")
	return found && version != "" && unversioned(version) == ""
}
