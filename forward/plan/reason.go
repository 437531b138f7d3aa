package plan

// Reason is why a process is signalled, paused or made to wait, in words for the user.
// The log, the transcripts and drainit explain all print it.
type Reason struct {
	// Text follows "because", and calls the process "it".
	Text string
	// Cause names the kind of reason for a process that holds up a stop.
	Cause Cause
	// Fix says what the user can do, if the reason may cost work.
	Fix string
	// ByAge means that the signal would come at once if the process had run for longer than the grace period.
	ByAge bool
}

// Cause is why a process is still there. The values are public: see docs/logs.md.
type Cause string

// The causes.
const (
	Denied          Cause = "denied"
	Stopped         Cause = "stopped"
	Uninterruptible Cause = "uninterruptible"
	Ignoring        Cause = "ignores_signal"
	Blocking        Cause = "blocks_signal"
	TrapWaiting     Cause = "shell_trap"
	Finishing       Cause = "finishing"
	Reading         Cause = "reads_pipe"
	Serving         Cause = "serves_siblings"
	LeftAlone       Cause = "left_to_finish"
	Doubted         Cause = "maybe_signalled"
	Wrapping        Cause = "wrapper"
	Unsignalled     Cause = "not_signalled"
	Holding         Cause = "holds"
)

func because(text string) Reason { return Reason{Text: text} }

// The reasons that come from the machine. The others stand in their rows.
var (
	leftToParent = Reason{Text: "it is left to its parent", Cause: Unsignalled}
	frozenToSee  = Reason{Text: "a signal that its parent's trap sends then stays pending, where drainit can see it", Cause: Unsignalled}
	hadItAlready = because("it has had the signal from its parent")
	hadCtrlC     = because("it has had Ctrl-C from the terminal")
	inGroup      = because("--group signals the whole process group")

	trapBlocked  = Reason{Text: "its trap cannot run until its foreground command has ended", Cause: TrapWaiting, Fix: execOrForward}
	shellIgnores = Reason{Text: "it ignores the signal, and waits for its foreground command", Cause: Ignoring, Fix: execOrForward}
	trapCanRun   = because("its foreground command has ended, so its trap can run")
	exitTrapDue  = because("its EXIT trap must run before the grace period ends")
	bashProbe    = because("bash leaves SIGCHLD pending if it puts off its trap")

	childrenGone     = because("its children have stopped, and it must start nothing more")
	launcherRestarts = because("it has started another command")
	launcherStays    = because("it has outlasted its command")
	mustActOnSignal  = because("a stopped process cannot act on its signal")
)

const execOrForward = "a job in a loop is left to finish; if the command is a worker that never ends, start it with exec, or with & and a trap that signals it"
