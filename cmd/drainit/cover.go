//go:build cover

package main

import "os"

// coverDir is set by make cover.
var coverDir string

// The runtime reads GOCOVERDIR just after this package's variables are set. It
// cannot be passed in: the entry point gives the runtime a private environment,
// and the tests compare the service's with the one that they gave.
var _ = os.Setenv("GOCOVERDIR", coverDir)
