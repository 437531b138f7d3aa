package main

import (
	"strings"

	"github.com/drainit/drainit/health"
	"github.com/drainit/drainit/supervisor/lifecycle"
)

func (s *settings) trafficOptions() []option {
	l := &s.Lifecycle
	return []option{
		{name: "drain-delay", value: "DUR", fallback: "0", set: into(&l.DrainDelay, readDelay),
			help: "Keep serving this long after readiness fails. It must be below the timeout."},
		{name: "drain-connections", value: "PORT", set: s.setDrainPort,
			help: "Then wait for the requests in flight on this port."},
	}
}

func (s *settings) setDrainPort(text string) (err error) {
	s.Lifecycle.DrainConnections = lifecycle.DrainPorts
	if s.DrainPort = strings.TrimSpace(text); !strings.Contains(text, "${") {
		_, err = health.ParseAddress(text)
	}
	return err
}
