package sockets

import (
	"errors"
	"os"
	"slices"
	"strconv"
	"strings"
)

// Arrivals returns how many TCP connections have ever been made to this network
// namespace, on any port. Unlike a look at the table, it misses no short one.
func Arrivals() (uint64, error) { return tcpCounter("PassiveOpens") }

// tcpCounter reads one of the kernel's counters, which cover IPv4 and IPv6.
func tcpCounter(name string) (uint64, error) {
	text, err := os.ReadFile(procNet + "snmp")
	if err != nil {
		return 0, err
	}
	return parseCounter(string(text), name)
}

// parseCounter reads the two "Tcp:" lines: one of names, then one of values.
func parseCounter(text, name string) (uint64, error) {
	column := -1
	for line := range strings.Lines(text) {
		switch fields := strings.Fields(line); {
		case !strings.HasPrefix(line, "Tcp:"):
		case column < 0:
			column = slices.Index(fields, name)
		case column < len(fields):
			return strconv.ParseUint(fields[column], 10, 64)
		}
	}
	return 0, errors.New("the kernel does not count " + name)
}
