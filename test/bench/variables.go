package main

import (
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/drainit/drainit/test/rig"
)

// overrideScaling compares the time to override 10,000 variables with the time
// for 1,000. Linear work gives at most 10.
func overrideScaling(c contender) float64 {
	return timeOverrides(c, 10_000) / timeOverrides(c, 1_000)
}

// timeOverrides returns the seconds that a run takes when an env file replaces n
// inherited variables, a hook sets them all again, and --user then drops root.
func timeOverrides(c contender, n int) float64 {
	env := []string{rig.SearchPath()}
	var overrides strings.Builder
	for i := range n {
		env = append(env, fmt.Sprintf("V%d=old", i))
		fmt.Fprintf(&overrides, "V%d=new\n", i)
	}
	file, err := os.CreateTemp("", "overrides")
	must(err)
	defer os.Remove(file.Name())
	_, err = file.WriteString(overrides.String())
	must(err, file.Close())

	// A shell would take longer than drainit to read so many variables, so awk copies the file.
	hook := `awk '{ print > ENVIRON["DRAINIT_EXPORT"] }' ` + file.Name()
	cmd := asPID1(c.path, "--env-file", file.Name(), "--pre-start", hook, "--user", "65534", "--", "/bin/true")
	cmd.Env = env
	began := time.Now()
	must(cmd.Run())
	return time.Since(began).Seconds()
}
