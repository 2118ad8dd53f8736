// Package eventlog writes events without ever making the caller wait, since the callers are event loops.
//
//   - Lines pass through a bounded queue to one writer. When the queue is full they are dropped.
//   - Information and warnings each have a cap on lines per second, and a share of the queue, so a flood
//     of the one never hides the other.
//   - Each kind of event also has a budget that refills slowly, which bounds the lines of a long attack.
//   - Every dropped line is counted, and a later line gives the count.
package eventlog
