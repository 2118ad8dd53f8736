// Package cluster shares a counter table with other nodes through Redis, and keeps what must outlast a table:
// an operator's live changes and credits. Those two also work without Redis, in a state folder.
//
// Invariants:
//   - No request does I/O here. It leaves a mark or a question, and this package's goroutines talk to Redis.
//   - Any call may have been applied although it failed. So counts are cumulative, credit operations carry an
//     id, changes carry a version, and a strict admission is never sent twice.
//   - Times in Redis are on the clock of the server that holds the heartbeats. No node's clock matters.
//   - Every key but those of changes and credit balances expires, and is written together with its expiry.
//   - Keys hold an operator's names and hexadecimal only. No error or event quotes the URL.
//   - One failure marks Redis as down for all callers, until a probe on fresh connections succeeds.
package cluster
