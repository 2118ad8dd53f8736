// Package account keeps a connection's slots, its deadline, its grace as a sender and a reader, and its
// priority when slots run short. It touches no socket and reads no clock.
package account

import (
	"net/netip"
	"sync/atomic"

	"seawall/counters"
)

// Account is one connection's.
type Account struct {
	Conn any
	Client
	Sender SenderGrace
	Reader ReaderGrace
	link   link
	// bytesListed is how many bytes it had moved when it last joined a stalled list.
	bytesListed int64
	// filedAt is its key in Deadlines, and never after deadline.
	deadline, filedAt counters.Instant
	position          int32 // one more than its index in Deadlines; 0 outside

	stalled, counted, holdsSpool bool
}

// Client is who is at the other end, and the slots that they hold. Whoever copies it must clear the original.
type Client struct {
	Peer                     netip.AddrPort
	Key                      counters.Key
	AddressSlot, ClusterSlot counters.Slot
	Trusted, Allowed         bool
	edgeSlot                 bool
}

// Exempt reports whether limits by address pass the client over. A trusted proxy is judged by request instead.
func (c *Client) Exempt() bool { return c.Trusted || c.Allowed }

// Slots counts the connections of all loops against the edge's cap.
type Slots struct{ Taken, Cap atomic.Int64 }

// Take succeeds even at the cap. The caller then evicts another connection, or releases this one.
func (s *Slots) Take(c *Client) {
	c.edgeSlot = true
	s.Taken.Add(1)
}

func (s *Slots) OverCap() bool {
	limit := s.Cap.Load()
	return limit > 0 && s.Taken.Load() > limit
}

// Release gives back whichever slots the client holds.
func (s *Slots) Release(c *Client) {
	c.AddressSlot.Release()
	c.ClusterSlot.Release()
	if c.edgeSlot {
		s.Taken.Add(-1)
	}
	c.AddressSlot, c.ClusterSlot, c.edgeSlot = counters.Slot{}, counters.Slot{}, false
}
