// Package load puts load on a reserved loopback port, for a set time or count.
//
// Wrk and Hey ask as fast as they are answered. A report of theirs with a socket
// error, or one that cannot be read, is an error and never a figure. Play keeps to
// a schedule, and gives the outcome of every request; it never sends one twice.
package load
