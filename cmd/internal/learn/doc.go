// Package learn proposes a policy from the requests in an access log.
//
//   - Each client counts once, by its busiest minute and its largest body, so no client can outvote the others.
//   - A request is measured on the route that the written policy would give it.
//   - Memory is fixed: a bounded tree of paths, a table of recent clients, and sketches of their peaks.
//   - Text from the log reaches the policy only as path segments of plain characters, and as addresses.
package learn
