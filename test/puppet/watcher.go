package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/drainit/drainit/test/oracle"
)

// watcher is a correct parent that cannot tell a paused child from a dead one. It
// forwards its stop signal, waits for the child, and exits with the child's code.
func watcher(args []string) error {
	flags := flag.NewFlagSet("watcher", flag.ExitOnError)
	stopOn, sends := signalList{syscall.SIGTERM}, signalList{syscall.SIGTERM}
	flags.Var(&stopOn, "stop-on", "the signal that stops it")
	flags.Var(&sends, "sends", "the signal that stops its child")
	name := flags.String("name", "parent", "the first word of its lines")
	by := flags.String("by", oracle.ByWait, "how it learns that the child has died")
	through := flags.String("through", "", "copy the child's output from a pipe or a socket")
	delay := flags.Duration("delay", 0, "time that it takes before it acts on the signal")
	abandons := flags.Bool("abandons", false, "exit on the signal, and do not forward it")
	_ = flags.Parse(args)

	stop, childSignal := make(chan os.Signal, 1), make(chan os.Signal, 1)
	signal.Notify(stop, stopOn[0])
	signal.Notify(childSignal, syscall.SIGCHLD)
	pid, copied, err := startChild(flags.Args(), *through)
	if err != nil {
		return err
	}
	ended := make(chan unix.WaitStatus, 1)
	go func() { ended <- awaitChild(pid, *by, childSignal) }()
	note(*name + " ready")
	for {
		select {
		case <-stop:
			note(*name + " stopping")
			time.Sleep(*delay)
			if *abandons {
				return nil
			}
			note(*name + " forwards")
			_ = syscall.Kill(pid, sends[0])
		case status := <-ended:
			if !status.Exited() && !status.Signaled() {
				return fmt.Errorf("%s lost its child: the wait status is %#x", *name, uint32(status))
			}
			<-copied
			note(*name + " done")
			os.Exit(exitCode(syscall.WaitStatus(status)))
		}
	}
}

// startChild starts a command. The channel is closed when its output has been copied.
func startChild(command []string, through string) (pid int, copied <-chan struct{}, err error) {
	path, err := exec.LookPath(command[0])
	if err != nil {
		return 0, nil, err
	}
	ends, done := [2]int{-1, unix.Stdout}, make(chan struct{})
	switch through {
	case "pipe":
		err = unix.Pipe2(ends[:], unix.O_CLOEXEC)
	case "socket":
		ends, err = unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	}
	if err != nil {
		return 0, nil, err
	}
	pid, err = syscall.ForkExec(path, command, &syscall.ProcAttr{Env: os.Environ(), Files: []uintptr{0, uintptr(ends[1]), 2}})
	if through == "" {
		close(done)
		return pid, done, err
	}
	go func() {
		// Hiding the file's type keeps io.Copy from splicing, which holds a lock on the pipe.
		_, _ = io.Copy(io.MultiWriter(os.Stdout), os.NewFile(uintptr(ends[0]), through))
		close(done)
	}()
	return pid, done, errors.Join(err, unix.Close(ends[1]))
}

// awaitChild returns when the parent believes that its child has died.
func awaitChild(pid int, by string, childSignal <-chan os.Signal) unix.WaitStatus {
	const stillRunning = 0xffff
	options, status := 0, unix.WaitStatus(stillRunning)
	switch by {
	case oracle.BySIGCHLD:
		<-childSignal
		options = unix.WNOHANG
	case oracle.ByWUNTRACED:
		options = unix.WUNTRACED
	}
	for {
		if _, err := unix.Wait4(pid, &status, options, nil); !errors.Is(err, unix.EINTR) {
			return status
		}
	}
}
