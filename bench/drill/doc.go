// Package drill rehearses an attack on a sample site and counts what its
// honest visitors get. It serves both the benchmark and `seawall demo`.
//
// Invariants:
//   - A drill has no target to set. It reserves two loopback ports, runs its own
//     origin on one, has a [Front] start a proxy on the other, and sends no load
//     until that proxy has relayed the origin's random token.
//   - Load is bounded in connections and in time, and stops by itself, or as soon
//     as the proxy ends. When [Run] returns, its sockets, goroutines and child
//     process are gone.
//   - Visitors keep to their schedule however the site fares. A visit is served
//     only if the right 200 arrives within [Patience] of its scheduled time, and
//     every visit from the attack's first byte counts. A newcomer that is
//     challenged has that long from when it has the solution.
//   - Neither their addresses nor their fields tell visitors from attackers, but
//     for the tenant that a drill may have them name.
//   - The package imports no part of the proxy.
package drill
