package plan

import (
	"strings"
	"syscall"
)

// hasExitTrap knows bash's EXIT trap by its catching every fatal signal.
func (n *note) hasExitTrap() bool {
	return n.isShell() && n.Caught.Has(syscall.SIGABRT) && n.Caught.Has(syscall.SIGXCPU)
}

// traps reports whether a shell has a trap for sig itself. With no trap it still catches INT.
func (n *note) traps(sig syscall.Signal) bool {
	return n.Caught.Has(sig) && !n.hasExitTrap() && (sig != syscall.SIGINT || n.Caught.Has(syscall.SIGTERM))
}

func (n *note) isInteractive() bool {
	if !n.known().MayPrompt() || n.known().Prompts() {
		return n.known().Prompts()
	}
	stdin, _, _ := n.details().Stdin(n.Process)
	return strings.HasPrefix(stdin.Link, "/dev/pts/") || strings.HasPrefix(stdin.Link, "/dev/tty") || stdin.Link == "/dev/console"
}

// markBackground sorts a shell's children, and reports whether it waits on a
// foreground command. That is its youngest child, with its pipeline.
func (n *note) markBackground() bool {
	if len(n.children) == 0 {
		return false
	}
	youngest := n.children[len(n.children)-1]
	switch channel := n.details().WaitChannel(n.Process); {
	case n.known().Command == "bash" && n.Blocked.Has(syscall.SIGCHLD) && n.Caught.Has(syscall.SIGTERM):
		return false // it looks the same in both, until it is signalled: see isDeferred
	case n.known().Command != "bash" && strings.Contains(channel, "sigsuspend"):
		return false
	case (n.known().Command == "bash" || channel != "do_wait") && youngest.looksBackground():
		return false
	}
	n.markAllBut(youngest)
	return true
}

func (n *note) markAllBut(foreground *note) {
	for _, c := range n.children {
		c.background = true
	}
	for c := foreground; c != nil && c.background; c = c.feeder() {
		c.background = false
	}
}

// looksBackground goes by what a shell does for a background job: it ignores INT
// and QUIT, which Node undoes, and opens /dev/null afresh as its stdin.
func (n *note) looksBackground() bool {
	shell := n.above()
	own, _, readable := n.details().Stdin(n.Process)
	inherited, _, _ := n.details().Stdin(shell.Process)
	ignored := n.Ignored &^ shell.Ignored
	return ignored.Has(syscall.SIGINT) || readable && own.Link == "/dev/null" && own != inherited
}
