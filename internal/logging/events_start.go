package logging

// Start-up that goes otherwise than the flags say.
const (
	UserKept     Event = "user_kept"
	OtherCommand Event = "other_command"
	OwnersKept   Event = "owners_kept"
)

// OwnersChanged says how many files --chown has given to the user.
const OwnersChanged Event = "owners_changed"
