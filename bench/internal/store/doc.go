// Package store runs real Redis servers on reserved loopback ports, and breaks them on purpose.
//
// It talks only to servers that it has started. They keep nothing on disk but what
// replication needs, in the folder that they are given.
package store
