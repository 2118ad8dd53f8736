// Bench measures the built Seawall binary beside nginx and HAProxy, and prints
// Markdown tables. docs/internals/benchmarks.md gives the method.
//
// It starts every server that it loads, on loopback ports that it has reserved,
// and takes no address. The proxy has one core; the load and the origin share
// another. A round of speed with a socket error or an unexpected status yields an
// error, never a figure; where failures are what is measured, each is counted.
package main
