// Package statedir reads and writes the files of the state folder. What it makes is for its owner alone.
//
// Invariants, for every file:
//   - A crash leaves the old content or the new, and two processes take turns.
//   - One that cannot be read or written is left alone. Its user goes on from memory and tries again, under a warning.
//   - Of a damaged one, what is whole is loaded. It is copied to FILE.damaged before it is replaced, with a warning.
package statedir
