package main

import (
	"bufio"
	"errors"
	"fmt"
	"net"
	"os"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/drainit/drainit/test/rig"
)

const holdCount = 10_000

var waitOnHolds = drainitOnly(func(c contender) float64 {
	self, err := os.Executable()
	must(err)
	port := rig.Port()
	r := start(c, rig.Spec{Args: []string{"--holds", "--health-addr", port}}, self, "-holder")
	defer r.end()
	r.await("holding")
	must(r.Process.Signal(syscall.SIGTERM))
	time.Sleep(settle)
	before, began := r.cpu(), time.Now()
	time.Sleep(5 * time.Second)
	share := (r.cpu() - before) / 1e3 / time.Since(began).Seconds()
	if status := get(port, "/status"); !strings.Contains(status, fmt.Sprintf(`"holds":%d,`, holdCount)) {
		must(errors.New("the holds did not last: " + status))
	}
	return 100 * share
})

// takeHolds is the service. It never returns.
func takeHolds() {
	conns := make([]net.Conn, holdCount)
	for i := range conns {
		conn, err := net.Dial("unix", os.Getenv("DRAINIT_HOLD_SOCKET"))
		must(err)
		_, writeErr := fmt.Fprintln(conn, "hold")
		reply, err := bufio.NewReader(conn).ReadString('\n')
		must(writeErr, err)
		if reply != "ok\n" {
			must(errors.New("a hold was answered with " + reply))
		}
		conns[i] = conn
	}
	fmt.Println("holding")
	time.Sleep(time.Hour)
	runtime.KeepAlive(conns) // a collected connection is closed
	os.Exit(0)
}
