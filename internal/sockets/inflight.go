package sockets

import "time"

// InFlight returns how many connections to the port are open.
func (t *Table) InFlight(port Port, _ time.Duration) (count int, exact bool, err error) {
	open, err := t.Connections([]Port{port})
	return len(open), true, err
}
