package sockets

import (
	"os"
	"strconv"
	"strings"
)

// readProcNet calls visit for each TCP socket in /proc/net.
func readProcNet(visit func(socket)) error {
	v4, err := os.ReadFile("/proc/net/tcp")
	v6, _ := os.ReadFile("/proc/net/tcp6")
	parseProcNet(string(v4)+string(v6), visit)
	return err
}

func parseProcNet(table string, visit func(socket)) {
	// last reads the number after the colon, if there is one.
	last := func(field string, base int) uint64 {
		n, _ := strconv.ParseUint(field[strings.LastIndexByte(field, ':')+1:], base, 32)
		return n
	}
	for line := range strings.Lines(table) {
		fields := strings.Fields(line)
		if len(fields) < 10 || fields[0] == "sl" {
			continue
		}
		s := socket{
			local: Port(last(fields[1], 16)), remote: Port(last(fields[2], 16)),
			state: state(last(fields[3], 16)), inode: uint32(last(fields[9], 10)),
		}
		s.interactive = len(fields) > 14 && last(fields[14], 10)&1 != 0
		visit(s)
	}
}
