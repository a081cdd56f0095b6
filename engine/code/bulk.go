package code

import (
	"runtime/debug"
	"sync"
)

// bulk counts the cold scans that run. It is package state because the collector's pace is the process's.
var bulk struct {
	sync.Mutex
	scans, usualPercent int
}

// collectLess slows the collector until the returned function is called. A cold scan keeps
// much of what it allocates, so at the usual pace it would mark the same graph again and again.
func collectLess() (resume func()) {
	const factor = 3
	bulk.Lock()
	defer bulk.Unlock()
	if bulk.scans++; bulk.scans == 1 {
		bulk.usualPercent = debug.SetGCPercent(-1)
		debug.SetGCPercent(factor * bulk.usualPercent)
	}
	return func() {
		bulk.Lock()
		defer bulk.Unlock()
		if bulk.scans--; bulk.scans == 0 {
			debug.SetGCPercent(bulk.usualPercent)
		}
	}
}
