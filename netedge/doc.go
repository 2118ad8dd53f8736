// Package netedge owns the sockets: it accepts clients, keeps them in a waiting room until they have
// something to say, enforces their deadlines, connects to upstreams and relays TCP. It knows no HTTP.
//
// A [Conn] joins three parts, each a package under internal: a socket (a descriptor and its readiness), a
// stream (the bytes that a request reads and writes) and an account (slots, deadline and priority).
//
// Each core runs one epoll loop. A [Protocol] serves a connection in sequential code on a coroutine
// of that loop, so:
//
//   - A socket belongs to one loop for life, and only that loop touches or closes it. [Conn.Wake] is
//     the one method that other goroutines may call.
//   - Nothing on a loop may block. Socket calls return [ErrAgain], and [Conn.Wait] suspends the
//     coroutine until one of its sockets, its deadline or a Wake calls it back, perhaps for nothing.
//     Work that must block goes through [Conn.Offload].
//   - A handshake's coroutine leaves the loop to compute, and touches nothing of the loop or the Conn meanwhile.
//   - Small sends leave together, before the loop next waits. A failure then shows in the next call.
//   - A connection that is not being served has no coroutine, and no buffer beyond the bytes it sent.
//   - Every connection ends in loop.drop, which alone releases slots.
//   - Events carry a generation, because the kernel reuses descriptor numbers.
//   - A limit or duration of zero is off.
package netedge
