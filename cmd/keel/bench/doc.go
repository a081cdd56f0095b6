// Package bench times the built binary. It holds benchmarks, and one test: that BenchmarkEverything leaves out no call.
// docs/performance.md has the commands and the figures.
package bench
