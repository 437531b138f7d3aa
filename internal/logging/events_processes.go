package logging

// The steps of a stop that only -v shows.
const (
	ProcessPaused  Event = "process_paused"
	ProcessResumed Event = "process_resumed"
	SignalPutOff   Event = "stop_signal_put_off"
)
