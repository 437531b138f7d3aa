package logging

// OrphanFailed is the warning about a server that has failed in the background.
const OrphanFailed Event = "orphan_failed"
