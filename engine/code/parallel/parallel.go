// Package parallel spreads many small steps over the processors.
package parallel

import (
	"runtime"
	"sync"
	"sync/atomic"
)

// For calls step for each index below n. Every goroutine has a scratch value of its own.
func For[S any](n int, step func(scratch *S, i int)) {
	const batch = 16
	var next atomic.Int64
	work := func() {
		var scratch S
		for {
			start := int(next.Add(batch)) - batch
			if start >= n {
				return
			}
			for i := start; i < min(start+batch, n); i++ {
				step(&scratch, i)
			}
		}
	}
	var others sync.WaitGroup
	for range min(runtime.GOMAXPROCS(0)-1, n/batch) {
		others.Go(work)
	}
	work()
	others.Wait()
}
