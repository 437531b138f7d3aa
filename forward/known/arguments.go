package known

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/drainit/drainit/internal/clock"
)

// hasOption reports whether a shell was given a one-letter option before its first operand.
func (id Identity) hasOption(letter string) bool {
	for _, arg := range id.Args {
		if isOperand(arg) && arg != "pipefail" { // the one value of -o that is common
			break
		}
		if !isOperand(arg) && !strings.HasPrefix(arg, "--") && strings.Contains(arg, letter) {
			return true
		}
	}
	return false
}

// MayPrompt reports whether a shell has no script, so that it is interactive on
// a terminal, and Prompts whether it is so in any case.
func (id Identity) MayPrompt() bool {
	return id.Kind == Shell && !slices.ContainsFunc(id.Args, isOperand)
}

// Prompts is explained with MayPrompt.
func (id Identity) Prompts() bool { return id.Kind == Shell && id.hasOption("i") }

// RunsOneCommand reports whether a shell was given one simple command with -c,
// and so ends with that command and its code.
func (id Identity) RunsOneCommand() bool {
	i := slices.IndexFunc(id.Args, func(arg string) bool { return isOperand(arg) && arg != "pipefail" })
	if id.Kind != Shell || !id.hasOption("c") || i < 0 {
		return false
	}
	text := strings.TrimRight(id.Args[i], "; \t\r\n")
	if first := append(strings.Fields(text), "")[0]; first == "." || first == "source" || first == "eval" {
		return false
	}
	var quote byte
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case quote == '\'' && c != '\'':
		case c == '\\':
			i++
		case c == '`', strings.HasPrefix(text[i:], "$("):
			return false
		case c == quote, quote == 0 && (c == '"' || c == '\''):
			quote ^= c
		case quote != 0:
		case c == '&' && i > 0 && (text[i-1] == '>' || text[i-1] == '<'): // 2>&1
		case strings.IndexByte(";&|()\n", c) >= 0:
			return false
		}
	}
	return true
}

// Length returns how long an idler runs. A tail that follows nothing is taken to end at once.
func (id Identity) Length() time.Duration {
	switch {
	case id.Command == "sleep":
		return sleepLength(id.Args)
	case id.Command == "tail" && !slices.ContainsFunc(id.Args, follows):
		return 0
	}
	return clock.Never
}

func follows(arg string) bool {
	long, isLong := strings.CutPrefix(arg, "--")
	return isLong && strings.HasPrefix(long, "f") || !isLong && !isOperand(arg) && strings.ContainsAny(arg, "fF")
}

func sleepLength(args []string) time.Duration {
	units := map[string]float64{"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
	seconds := 0.0
	for _, arg := range args {
		number := strings.TrimRight(arg, "smhd")
		n, err := strconv.ParseFloat(number, 64)
		if seconds += n * units[arg[len(number):]]; err != nil {
			return clock.Never
		}
	}
	if !(seconds < 1e9) {
		return clock.Never
	}
	return time.Duration(seconds * float64(time.Second))
}
