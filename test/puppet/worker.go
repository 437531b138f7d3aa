package main

import (
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/drainit/drainit/forward"
	"github.com/drainit/drainit/internal/boot"
)

// worker needs time to finish after a stop signal, and dies of a second one,
// like a Node program that uses process.once.
func worker(args []string) error {
	flags := flag.NewFlagSet("worker", flag.ExitOnError)
	drain := flags.Duration("drain", 2*time.Second, "time that it needs after the signal")
	code := flags.Int("exit", 0, "its exit code")
	withJob := flags.Bool("job", false, "wait for a subprocess that must not be signalled")
	ownSession := flags.Bool("setsid", false, "leave the process group")
	freeze := flags.Bool("freeze", false, "stop itself once it is ready")
	undumpable := flags.Bool("undumpable", false, "hide from its own user, as a program with file capabilities does")
	_ = flags.Parse(args)

	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGTERM, syscall.SIGINT)
	finishJob := func() error { return nil }
	if *withJob {
		cmd := exec.Command(os.Args[0], "job")
		input, err := cmd.StdinPipe()
		if err == nil {
			err = cmd.Start()
		}
		if err != nil {
			return err
		}
		finishJob = func() error {
			_ = input.Close()
			return cmd.Wait()
		}
	}
	if *ownSession {
		if _, err := syscall.Setsid(); err != nil {
			return err
		}
	}
	if *undumpable {
		if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
			return err
		}
	}
	fmt.Println("worker ready")
	if *freeze {
		_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP)
	}

	sig, _ := (<-stop).(syscall.Signal)
	boot.SetAction(syscall.SIGTERM, &boot.Default)
	boot.SetAction(syscall.SIGINT, &boot.Default)
	fmt.Println("worker got", forward.Name(sig))
	time.Sleep(*drain)
	if err := finishJob(); err != nil {
		return fmt.Errorf("the job was cut: %w", err)
	}
	if len(stop) == 0 {
		fmt.Println("worker done")
	}
	os.Exit(*code)
	return nil
}

// job has no handler, and ends with its input.
func job([]string) error {
	_, err := io.Copy(io.Discard, os.Stdin)
	return err
}
