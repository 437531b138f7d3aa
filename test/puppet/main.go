// Command puppet plays the services that the tests and benchmarks run.
package main

import (
	"fmt"
	"os"
)

func main() {
	roles := map[string]func(args []string) error{
		"enter": enter, "worker": worker, "job": job, "signals": signals, "echo": echo, "manage": manage, "managed": managed,
		"undumpable": undumpable, "parent": parent, "context": notifyContext,
		"obey": obey, "serve": serve, "fill": fill, "watcher": watcher,
	}
	if err := roles[os.Args[1]](os.Args[2:]); err != nil {
		fmt.Fprintln(os.Stderr, "puppet:", err)
		os.Exit(99)
	}
}
