// Package member remembers which of an application's sessions are signed in. It does no I/O and reads no clock:
// the caller makes the checks that a [Table] asks for, and shows it the upstream's replies.
//
//   - Only the upstream's word confirms a session, and only for the host on which it was given.
//   - Each cookie value is judged alone, so junk beside a good cookie gains nothing.
//   - Confirmed sessions have a store of their own, which invented values never enter.
//   - Memory is fixed, and holds digests, never values.
package member
