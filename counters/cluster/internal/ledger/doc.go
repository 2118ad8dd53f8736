// Package ledger keeps balances in a file that processes share and that survives a crash.
//
// Invariants:
//   - The file is a header and then records, each an account's whole balance with a checksum. The last one counts.
//   - The first record is no account's. It gives the file's length, so that a file which was cut short is noticed.
//   - A transaction holds the file's lock, first reads what others have added, and is on disk before it succeeds.
//   - What cannot be saved stays in memory as a change to the file's balance, so it adds up with another process's.
//   - A ledger of another version is an error, and is left as it is.
package ledger
