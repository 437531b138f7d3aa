package main

import (
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// ownNames returns the variables by which a service manager would name this process.
func ownNames() ([][2]string, error) {
	var info unix.Stat_t
	fd, err := unix.PidfdOpen(os.Getpid(), 0)
	if err == nil {
		err = unix.Fstat(fd, &info)
	}
	pid := strconv.Itoa(os.Getpid())
	return [][2]string{{"LISTEN_PID", pid}, {"LISTEN_PIDFDID", strconv.FormatUint(info.Ino, 10)}, {"WATCHDOG_PID", pid}}, err
}

// manage executes a command as a service manager would. It keeps a variable that is set.
func manage(args []string) error {
	names, err := ownNames()
	if err != nil {
		return err
	}
	for _, name := range names {
		if os.Getenv(name[0]) == "" {
			_ = os.Setenv(name[0], name[1])
		}
	}
	path, err := exec.LookPath(args[0])
	if err != nil {
		return err
	}
	return syscall.Exec(path, args, os.Environ())
}

// managed says whether libsystemd would take each of those variables as meant for this process.
func managed([]string) error {
	names, err := ownNames()
	for _, name := range names {
		value, set := os.LookupEnv(name[0])
		fmt.Println(name[0], value == name[1] || !set && name[0] != "LISTEN_PID")
	}
	return err
}

// post sends a message to NOTIFY_SOCKET and, unlike notify, does not wait for it to be read.
func post(message string) error {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return unix.Sendto(fd, []byte(message), 0, &unix.SockaddrUnix{Name: os.Getenv("NOTIFY_SOCKET")})
}

// undumpable runs a command as its child, while hidepid hides it even from its own user.
func undumpable(args []string) error {
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return err
	}
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	return cmd.Run()
}
