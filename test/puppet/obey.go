package main

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// obey has no signal handler, and does what each line of its input says.
func obey([]string) error {
	var listener net.Listener
	var holds *bufio.ReadWriter
	fmt.Println("obeying")
	for input := bufio.NewScanner(os.Stdin); input.Scan(); {
		verb, rest, _ := strings.Cut(input.Text(), " ")
		var err error
		answer := "done"
		switch verb {
		case "exit":
			code, _ := strconv.Atoi(rest)
			os.Exit(code)
		case "exec":
			args := strings.Fields(rest)
			err = unix.Exec(args[0], args, os.Environ())
		case "env":
			answer = os.Getenv(rest)
		case "listen":
			network, address, _ := strings.Cut(rest, " ")
			listener, err = net.Listen(network, address)
		case "unlisten":
			err = listener.Close()
		case "close":
			fd, _ := strconv.Atoi(rest)
			err = unix.Close(fd)
		case "post":
			err = post(rest)
		case "notify":
			err = notify(strings.ReplaceAll(rest, " ", "\n"))
		case "hold", "release", "time-left":
			if holds == nil {
				conn, err := net.Dial("unix", os.Getenv("DRAINIT_HOLD_SOCKET"))
				if err != nil {
					return err
				}
				holds = bufio.NewReadWriter(bufio.NewReader(conn), bufio.NewWriter(conn))
			}
			_, _ = holds.WriteString(verb + "\n")
			_ = holds.Flush()
			answer, err = holds.ReadString('\n')
		}
		if err != nil {
			return err
		}
		fmt.Printf("%s: %s\n", verb, strings.TrimSpace(answer))
	}
	return nil
}

// notify sends a message and then a barrier, so it returns once the message has been read.
func notify(message string) error {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	to := &unix.SockaddrUnix{Name: os.Getenv("NOTIFY_SOCKET")}
	var barrier [2]int
	if err := unix.Pipe(barrier[:]); err != nil {
		return err
	}
	defer unix.Close(barrier[0])
	if err = unix.Sendto(fd, []byte(message), 0, to); err == nil {
		err = unix.Sendmsg(fd, []byte("BARRIER=1"), unix.UnixRights(barrier[1]), to, 0)
	}
	if _ = unix.Close(barrier[1]); err == nil {
		_, err = unix.Read(barrier[0], make([]byte, 1))
	}
	return err
}
