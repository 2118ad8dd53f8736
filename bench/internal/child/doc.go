// Package child starts, measures and stops the servers of a benchmark.
//
// Each child leads a process group of its own, which is both what gets
// measured and what gets signalled. No child outlives this process: the kernel
// sends it SIGTERM when its parent dies.
package child
