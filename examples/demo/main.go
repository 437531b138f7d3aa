// Command demo shows drainit at work: make demo runs it.
package main

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"
)

func main() {
	var err error
	if os.Args[1] == "worker" {
		work()
	} else if err = drain(os.Args[1]); err == nil {
		err = kill(os.Args[1])
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

// work takes jobs until it is told to stop, and finishes the current one.
func work() {
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGTERM, syscall.SIGINT)
	for job := 1; len(stop) == 0; job++ {
		fmt.Printf("worker:  job %d started\n", job)
		time.Sleep(1500 * time.Millisecond)
		fmt.Printf("worker:  job %d saved and acknowledged\n", job)
	}
	fmt.Println("worker:  taking no more jobs")
}

func drain(drainit string) error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	address := listener.Addr().String()
	_ = listener.Close()
	probe := func() {
		status := func(path string) string {
			response, err := (&http.Client{Timeout: time.Second}).Get("http://" + address + path)
			if err != nil {
				return "no answer"
			}
			_ = response.Body.Close()
			return response.Status
		}
		fmt.Printf("demo:    /ready is %s, /live is %s\n", status("/ready"), status("/live"))
	}

	fmt.Println("1. A worker behind a shell script. drainit pauses the script and signals the worker, which finishes its job.")
	cmd, err := start(drainit, "--health-addr", address, "--", "sh", "-c", `"$0" worker; echo done`, os.Args[0])
	if err != nil {
		return err
	}
	time.Sleep(2 * time.Second)
	probe()
	return stop(cmd, 143, probe)
}

func kill(drainit string) error {
	fmt.Println("\n2. A program that ignores SIGTERM, with --timeout 3s.")
	cmd, err := start(drainit, "--timeout", "3s", "--", "sh", "-c", "trap '' TERM; exec sleep 60")
	if err != nil {
		return err
	}
	time.Sleep(500 * time.Millisecond)
	return stop(cmd, 137, func() {})
}

// start runs drainit as PID 1 of a new PID namespace, as a container would, or
// as an ordinary process where the kernel does not allow that.
func start(drainit string, args ...string) (cmd *exec.Cmd, err error) {
	args = append([]string{drainit, "--log-format", "text"}, args...)
	container := &syscall.SysProcAttr{
		Setsid: true, Cloneflags: syscall.CLONE_NEWUSER | syscall.CLONE_NEWPID | syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}},
	}
	const mountProc = `mount -t proc proc /proc && exec "$@"`
	trial := exec.Command("sh", "-c", mountProc, "sh", "true")
	trial.SysProcAttr = container
	if trial.Run() == nil {
		cmd = exec.Command("sh", append([]string{"-c", mountProc, "sh"}, args...)...)
		cmd.SysProcAttr = container
	} else {
		cmd = exec.Command(args[0], args[1:]...)
		cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	}
	// If the demo is interrupted, drainit stops its service and ends too.
	cmd.Env = append(os.Environ(), "DRAINIT_PARENT_DEATH_SIGNAL=TERM")
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stdout
	return cmd, cmd.Start()
}

func stop(cmd *exec.Cmd, want int, meanwhile func()) error {
	fmt.Println("demo:    sending SIGTERM, as docker stop does")
	if err := cmd.Process.Signal(syscall.SIGTERM); err != nil {
		return err
	}
	time.Sleep(200 * time.Millisecond)
	meanwhile()
	_ = cmd.Wait()
	if code := cmd.ProcessState.ExitCode(); code != want {
		return fmt.Errorf("drainit exited with %d, not %d", code, want)
	}
	return nil
}
