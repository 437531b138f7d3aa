package main

import (
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strconv"
	"syscall"
	"time"

	"github.com/drainit/drainit/internal/boot"
)

// serve is a web server, for HTTP/1 and plain HTTP/2, that dies of SIGTERM. A
// request's query says how long it takes (wait), for how long it then streams
// (stream) with what gaps (pause), and its status.
func serve(args []string) error {
	flags := flag.NewFlagSet("serve", flag.ExitOnError)
	load := flags.Duration("load", 0, "time that it takes to start")
	bare := flags.Bool("bare", false, "show no handler for SIGTERM, which every Go program otherwise does")
	_ = flags.Parse(args)
	if *bare {
		boot.SetAction(syscall.SIGTERM, &boot.Default)
	}
	time.Sleep(*load)
	listener, err := net.Listen("tcp", flags.Arg(0))
	if err != nil {
		return err
	}
	fmt.Println("serving")
	server := http.Server{Handler: http.HandlerFunc(answer), Protocols: new(http.Protocols)}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	return server.Serve(listener)
}

func answer(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body) // and so send any 100 Continue
	wait, _ := time.ParseDuration(r.FormValue("wait"))
	stream, _ := time.ParseDuration(r.FormValue("stream"))
	pause, _ := time.ParseDuration(r.FormValue("pause"))
	if wait+stream >= time.Second {
		fmt.Println("slow request")
	}
	time.Sleep(wait)
	if status, err := strconv.Atoi(r.FormValue("status")); err == nil {
		w.WriteHeader(status)
	}
	for end := time.Now().Add(stream); time.Now().Before(end); time.Sleep(max(pause, 10*time.Millisecond)) {
		_, _ = fmt.Fprint(w, ".")
		_ = http.NewResponseController(w).Flush()
	}
	if r.URL.Path == "/whoami" {
		_, _ = fmt.Fprintln(w, os.Getuid(), os.Getgid(), os.Environ())
	}
	_, _ = fmt.Fprint(w, "served")
}
