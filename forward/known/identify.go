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
}

// Identify looks a process up by its name and arguments. Each of launchers is
// the name of a command or a script that the user has called one.
func Identify(name string, args, launchers []string) Identity {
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

// ShowsHandlers reports whether the process's runtime catches stop signals
// whether or not the program does anything with them.
func (id Identity) ShowsHandlers() bool {
	return slices.Contains(names{"node", "nodejs", "bun", "deno", "java", "dotnet", "php", "ruby"}, unversioned(id.Command))
}

// IsPython reports whether the process shows a handler for SIGINT that its author did not write.
func (id Identity) IsPython() bool { return unversioned(id.Command) == "python" }
