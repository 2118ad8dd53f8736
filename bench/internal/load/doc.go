// Package load runs wrk and hey against a reserved loopback port, for a set
// time, and reads their reports. A report with a socket error, or one that
// cannot be read, is an error and never a figure.
package load
