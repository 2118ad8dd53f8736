// Package admin serves the admin port: a JSON API that reads a running proxy and changes it, the dashboard and the metrics.
//
// Invariants:
//   - Every call passes the guard first. A write needs the token, and so does any call from beyond loopback.
//   - It keeps no state but the last hour of totals, for the charts. A change goes to [cluster.Changes], whose listener puts it in force before the reply is sent.
//   - Nothing that a caller sends is logged: neither the token nor a credit key, which may be an API key.
//   - It shares no goroutine, buffer or slot with the public ports, and has caps and deadlines of its own.
package admin
