package environ

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/drainit/drainit/internal/hint"
)

// Export is the file that a hook appends variables to.
type Export struct {
	// Path is "" if there is neither a /proc nor anywhere to write.
	Path   string
	remove func()
}

// NewExport returns an empty file. It lives in memory and is reached through
// drainit's own descriptor, so it needs no writable file system, and works for
// a hook's children even if the hook closes descriptors. The kernel hides the
// descriptors of a process that is not dumpable, so then it is a temporary file.
func NewExport() Export {
	dumpable, _ := unix.PrctlRetInt(unix.PR_GET_DUMPABLE, 0, 0, 0, 0)
	if self, err := os.Readlink("/proc/self"); err == nil && dumpable == 1 {
		if fd, err := unix.MemfdCreate("drainit-export", unix.MFD_CLOEXEC); err == nil {
			return Export{fmt.Sprintf("/proc/%s/fd/%d", self, fd), func() { _ = unix.Close(fd) }}
		}
	}
	for _, dir := range []string{"/dev/shm", "/tmp"} {
		if file, err := os.CreateTemp(dir, "drainit-export-"); err == nil {
			_ = file.Close()
			return Export{file.Name(), func() { _ = os.Remove(file.Name()) }}
		}
	}
	return Export{}
}

// Take returns the variables that were written, and removes the file.
func (x Export) Take() ([]Variable, error) {
	if x.Path == "" {
		return nil, nil
	}
	defer x.remove()
	text, err := readLimited(x.Path)
	if err != nil {
		return nil, err
	}
	return parseExports(text)
}

// parseExports keeps values literal: hooks write them unquoted, whatever they
// hold, so nothing is expanded, unescaped or taken for a comment.
func parseExports(text string) (variables []Variable, err error) {
	entries, err := scan(text, readExport)
	for _, e := range entries {
		variables = append(variables, e.Variable)
	}
	return variables, err
}

func readExport(lines []string) (e entry, extra int, err error) {
	name, value, assigns := strings.Cut(lines[0], "=")
	e.Name, e.Value = nameIn(name), strings.Trim(value, blanks)
	switch {
	case !assigns:
		err = errNoEquals
	case !IsName(e.Name):
		err = errName
	case startsWithQuote(e.Value):
		e.Value, extra, err = unquote(strings.TrimLeft(value, blanks), lines[1:])
	default:
		e.LooksCommented = strings.Contains(strings.ReplaceAll(value, "\t", " "), " # ")
	}
	return e, extra, err
}

// unquote returns what lies between the quote that starts first and the same
// quote at the end of that line or a later one.
func unquote(first string, following []string) (value string, extra int, err error) {
	quote, line := first[:1], first[1:]
	var out strings.Builder
	for ; ; extra++ {
		if inner, closed := strings.CutSuffix(strings.TrimRight(line, blanks), quote); closed {
			// NAME="x" on a later line ends in a quote too, but closes nothing.
			if extra > 0 && opensValue(inner, quote) {
				break
			}
			return out.String() + inner, extra, nil
		}
		if extra == 0 && strings.Contains(line, quote) {
			return "", 0, hint.New("text follows the closing quote",
				"put a comment on its own line; if the quotes belong to the value, wrap it in the other kind")
		}
		if extra == len(following) || extra > 0 && opensValue(line, quote) {
			break
		}
		out.WriteString(line + "\n")
		line = following[extra]
	}
	return "", 0, errUnclosed
}

func opensValue(line, quote string) bool {
	name, value, _ := strings.Cut(line, "=")
	return IsName(nameIn(name)) && strings.HasPrefix(strings.TrimLeft(value, blanks), quote)
}
