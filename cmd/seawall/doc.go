// Seawall is a reverse proxy that keeps a site answering under slow clients and floods.
// Run it with --help for its commands and flags.
//
// This package only wires the others together. One goroutine owns the configuration and the listeners,
// and handles signals and changed files in turn. Live changes are laid over that under one lock.
// The exit status is 0 when done, 1 after a failure
// while running, and 2 for wrong flags or files.
package main
