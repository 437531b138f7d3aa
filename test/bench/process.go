package main

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/drainit/drainit/test/rig"
)

// settle lets an init finish its start-up and fall asleep.
const settle = 500 * time.Millisecond

// sleeper is a service of one task that does nothing.
var sleeper = []string{"sh", "-c", "echo ready; exec sleep 1000"}

// running is an init as PID 1 of a new namespace.
type running struct {
	*exec.Cmd
	out  *bufio.Reader
	pipe *os.File
}

func start(c contender, spec rig.Spec, command ...string) running {
	spec.Program, spec.Args = c.path, append(append(spec.Args, "--"), command...)
	cmd := rig.Command(spec)
	reader, writer, err := os.Pipe()
	cmd.Stdout = writer
	must(err, cmd.Start(), writer.Close(), reader.SetDeadline(time.Now().Add(10*time.Minute)))
	return running{cmd, bufio.NewReader(reader), reader}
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
	_ = r.pipe.Close()
}

// sum adds up a number from a file that each of the init's threads has.
func (r running) sum(file string, value func(text string) float64) (total float64) {
	paths, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/%s", r.Process.Pid, file))
	must(err)
	for _, path := range paths {
		total += value(read(path))
	}
	return total
}

// cpu returns the milliseconds for which the init itself has run.
func (r running) cpu() float64 { return r.sum("schedstat", number) / 1e6 }

func (r running) sleeps() float64 {
	return r.sum("status", func(text string) float64 { return field(text, "voluntary_ctxt_switches") })
}

// status returns a field of the init's /proc/PID/status. Memory is in KiB.
func (r running) status(name string) float64 {
	return field(read(fmt.Sprintf("/proc/%d/status", r.Process.Pid)), name)
}

func field(status, name string) float64 {
	_, rest, _ := strings.Cut(status, "\n"+name+":")
	return number(rest)
}

// number returns the number that text begins with.
func number(text string) (n float64) {
	_, err := fmt.Sscan(text, &n)
	must(err)
	return n
}

func read(path string) string {
	text, err := os.ReadFile(path)
	must(err)
	return string(text)
}
