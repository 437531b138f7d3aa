package main

import (
	"bufio"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/drainit/drainit/internal/procfs"
	"github.com/drainit/drainit/test/rig"
)

// running is an init as PID 1 of a new namespace.
type running struct {
	*exec.Cmd
	out *bufio.Reader
}

func start(c contender, spec rig.Spec, command ...string) running {
	spec.Program, spec.Args = c.path, append(append(spec.Args, "--"), command...)
	cmd := rig.Command(spec)
	reader, writer, err := os.Pipe()
	cmd.Stdout = writer
	must(err, cmd.Start(), writer.Close(), reader.SetDeadline(time.Now().Add(10*time.Minute)))
	return running{cmd, bufio.NewReader(reader)}
}

// await returns the output up to a line that has the text.
func (r running) await(text string) (output string) {
	for !strings.Contains(output, text) {
		line, err := r.out.ReadString('\n')
		must(err)
		output += line
	}
	return output
}

func (r running) end() {
	_ = r.Process.Kill()
	_ = r.Wait()
}

// sum adds up a number from a file that each of the init's threads has.
func (r running) sum(file string, number func(text []byte) string) (total float64) {
	dir := procfs.Path(r.Process.Pid, "task")
	threads, err := procfs.Names(dir)
	must(err)
	for _, thread := range threads {
		text, readErr := os.ReadFile(dir + "/" + thread + "/" + file)
		n, err := strconv.ParseFloat(number(text), 64)
		must(readErr, err)
		total += n
	}
	return total
}

// cpu returns the milliseconds for which the init itself has run.
func (r running) cpu() float64 {
	return r.sum("schedstat", func(text []byte) string { return strings.Fields(string(text))[0] }) / 1e6
}

func (r running) sleeps() float64 {
	return r.sum("status", func(text []byte) string { return procfs.Field(text, "voluntary_ctxt_switches:") })
}

func (r running) privateKiB() float64 {
	status, readErr := os.ReadFile(procfs.Path(r.Process.Pid, "status"))
	n, err := strconv.ParseFloat(strings.TrimSuffix(procfs.Field(status, "RssAnon:"), " kB"), 64)
	must(readErr, err)
	return n
}

// each calls do for every init, in turn or all at once.
func each(contenders []contender, together bool, do func(i int, c contender)) {
	var group sync.WaitGroup
	for i, c := range contenders {
		if group.Go(func() { do(i, c) }); !together {
			group.Wait()
		}
	}
	group.Wait()
}
