package logging

// Start-up that goes otherwise than the flags say.
const (
	UserKept     Event = "user_kept"
	OtherCommand Event = "other_command"
)
