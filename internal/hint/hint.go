// Package hint attaches to an error the sentence that says how to fix it.
package hint

import "errors"

type hinted struct {
	error
	fix string
}

func (h hinted) Unwrap() error { return h.error }

// New returns an error that states a problem and carries its fix.
func New(problem, fix string) error {
	return With(errors.New(problem), fix)
}

// With returns err with a fix attached.
func With(err error, fix string) error {
	return hinted{err, fix}
}

// Of returns the fix that err carries, or "".
func Of(err error) string {
	h, _ := errors.AsType[hinted](err)
	return h.fix
}
