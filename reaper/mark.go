package reaper

// FirstMark returns the number that the marks of the roles count from.
func FirstMark() uint64 { return firstMark }

// SetFirstMark continues the marks of the copy of drainit that executed this one,
// so that what its hooks have left is still known. It must precede any start.
func SetFirstMark(mark uint64) { firstMark = mark }
