// Package clock has what the loop and the two deciders share about time. A time
// is a Duration since drainit started.
package clock

import (
	"math"
	"time"
)

// Never is a time that does not come, or the length of a wait with no end.
const Never = time.Duration(math.MaxInt64)
