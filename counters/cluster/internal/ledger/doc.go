// Package ledger keeps balances in a file that processes share and that survives a crash.
//
// Invariants:
//   - The file is a header and then records, each an account's whole balance with a checksum. The last one counts.
//   - A transaction holds the file's lock, first reads what others have added, and is on disk before it returns.
//   - A record cut short by a crash belongs to a transaction that never returned, and is dropped.
//   - A file that is not a ledger of this version is an error, and is left as it is.
package ledger
