package main

import (
	"flag"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"
)

// parent runs a command, copies its output and forwards the stop signal to it,
// as a process manager does. It exits with the command, and with its code.
func parent(args []string) error {
	flags := flag.NewFlagSet("parent", flag.ExitOnError)
	var m manager
	flags.DurationVar(&m.patience, "kill-after", 0, "send SIGKILL this long after the signal")
	flags.BoolVar(&m.leaves, "leaves", false, "exit as soon as it has forwarded the signal")
	flags.BoolVar(&m.group, "group", false, "give the command a process group of its own")
	stays := flags.Bool("stays", false, "wait for a signal once the command has exited")
	restarts := flags.Bool("restarts", false, "start the command again until it has had a signal")
	_ = flags.Parse(args)

	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGTERM, syscall.SIGINT)
	status, signalled, err := m.run(flags.Args(), stop)
	for *restarts && !signalled && err == nil {
		status, signalled, err = m.run(flags.Args(), stop)
	}
	if err != nil {
		return err
	}
	if *stays && !signalled {
		<-stop
		note("parent signalled")
	}
	os.Exit(exitCode(status))
	return nil
}

// exitCode reports a child's end as a shell does.
func exitCode(status syscall.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}

type manager struct {
	patience      time.Duration
	leaves, group bool
}

func (m manager) run(command []string, stop <-chan os.Signal) (status syscall.WaitStatus, signalled bool, err error) {
	cmd := exec.Command(command[0], command[1:]...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: m.group}
	// A writer that is not a file makes Cmd read the output from a pipe, which
	// it gives up soon after the exit.
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = io.MultiWriter(os.Stdout), os.Stderr, 100*time.Millisecond
	if err := cmd.Start(); err != nil {
		return 0, false, err
	}
	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait() // ProcessState has the result
		close(exited)
	}()
	for {
		select {
		case sig := <-stop:
			signalled = true
			note("parent signalled")
			if _ = cmd.Process.Signal(sig); m.leaves {
				os.Exit(0)
			}
			if m.patience != 0 {
				time.AfterFunc(m.patience, func() { _ = cmd.Process.Kill() })
			}
		case <-exited:
			return cmd.ProcessState.Sys().(syscall.WaitStatus), signalled, nil
		}
	}
}
