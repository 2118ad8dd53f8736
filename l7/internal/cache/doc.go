// Package cache is a shared HTTP cache in memory (RFC 9111, 5861 and 9213), with single flight.
//
// It touches no socket and reads no clock. A request goes through it as a [Lookup]. Its invariants:
//
//   - Only what the upstream marks fresh is stored, and never a reply that sets a cookie, is partial
//     or might have been cut short.
//   - Whatever of a request picks the reply is in the key, as the upstream gets it. Hashes only
//     place entries; keys are compared whole.
//   - A reply that was asked for before an invalidation is not stored after it.
//   - An [Entry] never changes, but for its counts, so any loop may send it. Finding and sending one allocates nothing.
//   - Stored replies keep to the cache's size, those being filled to a quarter of it, and those that
//     slow readers hold on to, stored or not, to the size again.
package cache
