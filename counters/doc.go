// Package counters keeps what Seawall knows about its clients: rate limits, slots, the joint rule, the risk
// score and bans, all in one table of fixed size that may live in a mapped file.
//
// Invariants:
//   - Deciding never blocks, allocates, does I/O or reads a clock. Time is an argument, and should be current.
//   - A decision is one compare-and-swap on a word that carries its cell's generation, so it is exact under
//     concurrency and can never land on a cell that has passed to another key.
//   - A key has at most one live cell for each limit.
//   - A cell's life is extended before its state changes, so an evictor never takes a busy cell for an idle one.
//   - A process may be killed between any two instructions. Counts and bans stay; its slots are freed.
//   - The table never grows. It forgets the coldest keys first, and spares slots, bans and refused clients.
//   - Text that a client chooses is stored only as a digest.
//   - With Redis, a cell holds a lower bound of the cluster's count, so lag admits too many, not too few.
package counters
