// Package program finds and starts commands as a shell would, and says why
// when one cannot start.
package program

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/drainit/drainit/internal/environ"
	"github.com/drainit/drainit/internal/hint"
	"github.com/drainit/drainit/reaper"
)

// The exit codes for a command that did not start.
const (
	OwnFailure = 125
	CannotRun  = 126
	NotFound   = 127
)

const defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

type startError struct {
	error
	code int
}

func (e startError) Unwrap() error { return e.error }

// ExitCode returns the code that reports an error from before the service started.
func ExitCode(err error) int {
	if failed, is := errors.AsType[startError](err); is {
		return failed.code
	}
	return OwnFailure
}

func cannotRun(name string, code int, problem, fix string) error {
	return startError{hint.New("cannot run "+name+": "+problem, fix), code}
}

// Start starts c, whose Path it sets from the first argument.
func Start(r *reaper.Reaper, c reaper.Command, exited func(reaper.Status)) (pid int, err error) {
	err = launch(c, func(c reaper.Command) error {
		pid, err = r.Start(c, exited)
		return err
	})
	return pid, err
}

// Exec is Start in place of this process. It returns only an error.
func Exec(c reaper.Command) error { return launch(c, reaper.Exec) }

func launch(c reaper.Command, run func(reaper.Command) error) (err error) {
	if c.Path, err = Find(c); err != nil {
		return err
	}
	file := inspect(c.Path, c.Dir)
	if err := file.doomed(); err != nil {
		return err
	}
	err = run(c)
	refused, is := errors.AsType[reaper.ExecError](err)
	if !is {
		if err != nil {
			return fmt.Errorf("cannot run %s: %w", c.Path, err)
		}
		return nil
	}
	if refused.Errno != unix.ENOEXEC || !file.isPlainText() {
		return file.explain(refused.Errno)
	}
	c.Path, c.Args = "/bin/sh", append([]string{"/bin/sh", c.Path}, c.Args[1:]...)
	if err := run(c); err != nil {
		return cannotRun(file.name, CannotRun, "it is a text file with no #! line, and /bin/sh cannot run it: "+err.Error(),
			"add a #! line that names an interpreter in this image")
	}
	return nil
}

// Within returns path as seen from dir, where "" is the current directory.
func Within(dir, path string) string {
	if dir == "" || filepath.IsAbs(path) {
		return path
	}
	return dir + "/" + path
}

// Find returns the file that c's first argument names in c's PATH and directory.
// As in execvp, a file that cannot be executed is chosen only if no other can.
func Find(c reaper.Command) (string, error) {
	name := c.Args[0]
	if strings.Contains(name, "/") {
		var info unix.Stat_t
		if err := unix.Stat(Within(c.Dir, name), &info); errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) {
			return "", notFound(name, c.Dir, "no such file")
		}
		return name, nil
	}
	search, set := environ.Env(c.Env).Lookup("PATH")
	if !set {
		search = defaultPath
	}
	unusable := ""
	for dir := range strings.SplitSeq(search, ":") {
		if dir == "" {
			dir = "."
		}
		path := dir + "/" + name
		file := Within(c.Dir, path)
		var info unix.Stat_t
		err := unix.Stat(file, &info)
		if errors.Is(err, unix.EACCES) { // it may be a link into a directory that this user cannot enter
			err = unix.Lstat(file, &info)
		}
		if err != nil || info.Mode&unix.S_IFMT == unix.S_IFDIR {
			continue
		}
		if unix.Access(file, unix.X_OK) == nil {
			return path, nil
		}
		if unusable == "" {
			unusable = path
		}
	}
	if unusable == "" {
		return "", notFound(name, c.Dir, "not found in PATH ("+search+")")
	}
	return unusable, nil
}

func notFound(name, dir, problem string) error {
	fix := "install it in the image, or correct the name"
	var info unix.Stat_t
	exists := unix.Lstat(Within(dir, name), &info) == nil
	switch {
	case name == "":
		name, problem, fix = `""`, "the command is empty", "check the variable that it comes from"
	case strings.HasSuffix(name, "\r"):
		problem, fix = "its name ends in a carriage return (Windows line endings)", "save the file that it comes from with LF endings"
	case strings.HasPrefix(name, "["):
		fix = `a CMD that is not valid JSON is passed on as text: use double quotes, as in CMD ["npm", "start"]`
	case strings.ContainsAny(name, " \t"):
		// The rest is left out: it is arguments, and may hold a password.
		name, problem = `"`+strings.Fields(name + " .")[0]+` ..."`, "a whole command line was passed as one word"
		fix = `give each argument as its own word, as in CMD ["npm", "start"], or use sh -c '...'`
	case strings.Contains(name, "$"):
		fix = "no shell is expanding variables here: add --expand"
	case exists && !strings.Contains(name, "/"):
		fix = "it is in the working directory, which is not searched: write ./" + name
	case exists:
		problem, fix = "it is a symbolic link to a file that does not exist", "copy the link's target into the image too"
	}
	return cannotRun(name, NotFound, problem, fix)
}
