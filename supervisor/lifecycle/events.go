package lifecycle

import (
	"syscall"

	"github.com/drainit/drainit/forward"
	"github.com/drainit/drainit/reaper"
)

// EventKind is what happened.
type EventKind int

// The events, each with the fields of Event that it sets.
const (
	// Deadline: the time that State.Next named has come.
	Deadline EventKind = iota
	// Signal: Signal arrived. OK if it is the graceful signal of the service's server.
	Signal
	// Started: the service is running.
	Started
	// StartFailed: start-up ended with the exit code in Status.
	StartFailed
	// Exited: the service ended with Status. OK if it may have left a daemon.
	Exited
	// OrphanExited: an adopted process ended with Status.
	OrphanExited
	// Empty: no descendant is left.
	Empty
	// Reachable: OK unless all that is left is beyond drainit's signals.
	Reachable
	// Readiness: OK if the ready checks pass.
	Readiness
	// Liveness: OK if the live checks pass.
	Liveness
	// Holds: OK if no hold is open.
	Holds
	// Drained: the port has no request in flight.
	Drained
	// HookDone: the running hook ended. OK if it succeeded.
	HookDone
)

// Event is one input to Step.
type Event struct {
	Kind   EventKind
	Signal syscall.Signal
	Status reaper.Status
	OK     bool
}

// Hook is something that the stop runs and waits for.
type Hook string

// The hooks, in the order in which they run.
const (
	PreStop  Hook = "pre-stop"
	Ask      Hook = "stop-command"
	PostStop Hook = "post-stop"
)

// ActionKind is what to do.
type ActionKind int

// The actions, each with the fields of Action that it sets.
const (
	// Forward sends Order.Signal to the service.
	Forward ActionKind = iota
	// BeginStop ends start-up and checks, and announces the stop.
	BeginStop
	// WatchConnections starts the watch that ends in Drained.
	WatchConnections
	// AbandonConnections ends that watch early.
	AbandonConnections
	// RunHook starts Hook, which ends in HookDone.
	RunHook
	// AbandonHook kills Hook, or says that it had no time to start.
	AbandonHook
	// Sweep starts delivering the stop signal in Order.
	Sweep
	// Follow makes what the service left behind the service.
	Follow
	// Report logs who holds up the stop.
	Report
	// Kill sends SIGKILL to every descendant.
	Kill
	// Exit ends drainit with State.ExitCode.
	Exit
)

// Action is one output of Step.
type Action struct {
	Kind  ActionKind
	Order forward.Order
	Hook  Hook
}
