package known

import (
	"path"
	"slices"
	"strings"
)

// multiCall are the executables that are many programs, and go by their first argument.
var multiCall = names{"busybox", "busybox.static", "toybox", "coreutils"}

// unmask returns what a process really runs, without its row.
func unmask(seen Seen) Identity {
	id := Identity{name: seen.Name}
	executable, args := seen.Executable, seen.Args
	if len(args) > 0 && (isEmulator(executable) || isEmulator(args[0])) {
		id.Emulated = true
		executable, args = emulated(args)
	}
	if executable != "" {
		id.executable = path.Base(executable)
	}
	if len(args) > 1 && slices.Contains(multiCall, path.Base(args[0])) {
		id.executable, args = path.Base(args[0]), applet(args[1:])
	}
	id.Command = firstWord(seen.Name)
	if len(args) > 0 && args[0] != "" {
		id.Command, id.title, id.Args = firstWord(args[0]), args[0], args[1:]
	}
	// /bin/sh may be bash, and Node's process.title replaces both the name and the arguments.
	if isInterpreter(id.executable) {
		id.Command = id.executable
	}
	return id
}

// applet takes the arguments of a multi-call executable, and returns the command that they
// name. On Fedora, `sleep 60` is `coreutils --coreutils-prog-shebang=sleep /usr/bin/sleep 60`.
func applet(args []string) []string {
	switch option, name, _ := strings.Cut(args[0], "="); option {
	case "--coreutils-prog-shebang":
		return slices.Concat([]string{name}, args[min(2, len(args)):])
	case "--coreutils-prog":
		return slices.Concat([]string{name}, args[1:])
	}
	return args
}

// emulatedCPUs tells qemu-aarch64 from qemu-img and qemu-system-aarch64, which are ordinary programs.
var emulatedCPUs = names{"aarch64", "arm", "i386", "x86_64", "ppc64le", "s390x", "riscv64", "mips64", "mips64el", "loongarch64"}

func isEmulator(file string) bool {
	name := path.Base(file)
	cpu, isQEMU := strings.CutPrefix(strings.TrimSuffix(name, "-static"), "qemu-")
	return isQEMU && slices.Contains(emulatedCPUs, cpu) || passesFirstArgument(name)
}

// passesFirstArgument reports whether an emulator is always registered with binfmt_misc's P flag, as Debian's qemu is.
func passesFirstArgument(name string) bool {
	return name == "rosetta" || strings.HasSuffix(name, "-binfmt-P")
}

// qemuValueOptions are the options of qemu-user that are followed by a value.
var qemuValueOptions = names{"-L", "-cpu", "-E", "-U", "-0", "-r", "-s", "-g", "-B", "-R", "-d", "-D", "-p", "-seed"}

// emulated takes an emulator's command line, and returns the file and the command line of the program in it.
// By hand it is `qemu-arm OPTIONS /bin/sleep 60`, and with binfmt_misc's P flag `qemu-arm /bin/sleep sleep 60`.
func emulated(args []string) (executable string, command []string) {
	command = fromFirstOperand(args[1:], qemuValueOptions)
	if len(command) == 0 {
		return "", nil
	}
	executable = command[0]
	if len(command) > 1 && (passesFirstArgument(path.Base(args[0])) || firstWord(command[1]) == path.Base(executable)) {
		command = command[1:]
	}
	return executable, command
}
