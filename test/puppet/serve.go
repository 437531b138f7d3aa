package main

import (
	"flag"
	"fmt"
	"net"
	"net/http"
	"os"
	"strconv"
	"time"
)

// serve is a web server with no signal handler. A request's query says how long
// it takes (wait), for how long it then streams (stream) with what gaps (pause),
// and its status.
func serve(args []string) error {
	flags := flag.NewFlagSet("serve", flag.ExitOnError)
	load := flags.Duration("load", 0, "time that it takes to start")
	_ = flags.Parse(args)
	time.Sleep(*load)
	listener, err := net.Listen("tcp", flags.Arg(0))
	if err != nil {
		return err
	}
	fmt.Println("serving")
	return http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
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
	}))
}
