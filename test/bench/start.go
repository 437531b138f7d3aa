package main

import (
	"errors"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/drainit/drainit/test/rig"
)

func asPID1(command ...string) *exec.Cmd {
	return exec.Command("unshare", append([]string{"-pf", "--mount-proc"}, command...)...)
}

func startToExit(c contender) float64 {
	cmd := asPID1(c.path, "--", "/bin/true")
	began := time.Now()
	must(cmd.Run())
	return time.Since(began).Seconds() * 1e3
}

// startToService reads the clock twice inside the namespace, so the time that it
// takes to make one is left out.
func startToService(c contender) float64 {
	cmd := asPID1("bash", "-c", `echo $EPOCHREALTIME; exec "$0" -- /bin/date +%s.%N`, c.path)
	cmd.Env = []string{rig.SearchPath()} // no locale, which would be loaded and could change the decimal point
	out, err := cmd.Output()
	must(err)
	before, after, _ := strings.Cut(strings.TrimSpace(string(out)), "\n")
	return (number(after) - number(before)) * 1e3
}

// smallestTaskLimit counts the service's one task too. The number of Go's
// threads varies from run to run, so one success proves little.
func smallestTaskLimit(c contender) float64 {
	const runs = 200
	for limit := 1; limit <= 32; limit++ {
		passed := 0
		for passed < runs && worksWithTasks(c, limit) {
			passed++
		}
		if passed == runs {
			return float64(limit)
		}
	}
	must(errors.New(c.name + " fails under every task limit"))
	return notMeasured
}

// worksWithTasks reports whether the init starts a service, and stops it.
func worksWithTasks(c contender, limit int) bool {
	// The rig gives the run a user of its own. prlimit sets the limit, because
	// the rig's launcher is a Go program too and could be the one to fail.
	spec := rig.Spec{Setup: rig.Setup{Tasks: 100}, Dir: "/", Args: []string{"--nproc=" + strconv.Itoa(limit), c.path}}
	r := start(contender{c.name, "prlimit"}, spec, sleeper...)
	defer time.AfterFunc(5*time.Second, func() { _ = r.Process.Kill() }).Stop()
	line, _ := r.out.ReadString('\n')
	_ = r.Process.Signal(syscall.SIGTERM)
	_ = r.Wait()
	r.end()
	return line == "ready\n" && r.ProcessState.ExitCode() == 128+int(syscall.SIGTERM)
}
