package known

import (
	"path"
	"slices"
	"strings"

	"github.com/drainit/drainit/internal/process"
)

// Identity is a process with its row, which is zero if it has none.
type Identity struct {
	Program
	// Command is the base name of what it executed, such as "bash" or "python3".
	Command string
	// Args follow the command.
	Args []string
	// Emulated means that an emulator runs it, so its signal masks are not its own.
	Emulated bool
}

// Seen is what /proc shows of a process. Any part may be missing.
type Seen struct {
	Name, Executable string
	Args             []string
}

// Identify looks a process up. Each of launchers is the name of a command or a
// script that the user has called one.
func Identify(seen Seen, launchers []string) Identity {
	name, args := seen.Name, seen.Args
	id := Identity{Command: firstWord(name)}
	if len(args) > 1 && path.Base(args[0]) == "busybox" {
		args = args[1:]
	}
	if len(args) > 0 && args[0] != "" {
		id.Command, id.Args = firstWord(args[0]), args[1:]
	}
	script := id.script()
	bare := strings.TrimSuffix(script, path.Ext(script))
	if slices.ContainsFunc(launchers, func(l string) bool { return l == name || l == id.Command || l == script || l == bare }) {
		id.Kind = Launcher
		return id
	}
	if process.IsShell(id.Command) {
		id.Kind = Shell
		return id
	}
	for _, row := range table {
		has := func(name string) bool { return slices.Contains(row.Names, unversioned(name)) }
		// A script's name is its process's too, and may well be "script" or "timeout".
		named := has(id.Command) || (row.Script || row.Kind == Server) && has(firstWord(name)) || row.Script && has(bare)
		if named && row.allows(id.Args) && (row.Title == "" || len(args) > 0 && strings.Contains(args[0], row.Title)) {
			id.Program = row
			break
		}
	}
	return id
}

func (p Program) allows(args []string) bool {
	return (p.With == "" || slices.Contains(args, p.With)) &&
		(p.Without == "" || !slices.ContainsFunc(args, func(arg string) bool { return strings.Contains(arg, p.Without) }))
}

// firstWord reduces a path, or a title such as "nginx: master process" or "npm start", to a name.
func firstWord(text string) string {
	if !strings.HasPrefix(text, "/") || strings.Contains(text, ": ") {
		text, _, _ = strings.Cut(text, " ")
	}
	word, _, _ := strings.Cut(path.Base(text), " ")
	return strings.Trim(word, "-:") // a login shell has a dash
}

func unversioned(name string) string { return strings.TrimRight(name, "0123456789.") }

// script returns the base name of the file or module that an interpreter runs, or "".
func (id Identity) script() string {
	interprets := process.IsShell(id.Command) || slices.Contains(names{"node", "nodejs", "python", "ruby", "perl"}, unversioned(id.Command))
	if i := slices.IndexFunc(id.Args, isOperand); interprets && i >= 0 {
		return path.Base(id.Args[i])
	}
	return ""
}

func isOperand(arg string) bool { return !strings.HasPrefix(arg, "-") }

var runtimes = map[string]process.Runtime{
	"node": process.Node, "nodejs": process.Node, "bun": process.Node, "deno": process.Node, "java": process.JVM,
	"dotnet": process.DotNet, "php": process.PHP, "ruby": process.Ruby, "python": process.Python,
}

// Runtime returns the interpreter that the process runs on, or "". Go has no name to be known by.
func (id Identity) Runtime() process.Runtime { return runtimes[unversioned(id.Command)] }

// IsBash reports whether the process is bash, under whatever name.
func (id Identity) IsBash() bool { return id.Command == "bash" }
