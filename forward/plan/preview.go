package plan

import "github.com/drainit/drainit/internal/lifecycle"

// preview returns the first step of a stop, as if every shell acted on its signal at once.
func preview(snapshot Snapshot, options Options, order lifecycle.Order) Plan {
	p := New(options)
	p.preview = true
	p.Begin(order)
	return p.Step(0, snapshot)
}
