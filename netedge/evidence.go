package netedge

import (
	"encoding/binary"
	"hash/maphash"
	"time"

	"seawall/counters"
	"seawall/netedge/internal/hello"
	"seawall/netedge/internal/recent"
	"seawall/netedge/internal/turns"
)

const (
	// abandonedFor is how long an address goes last after a handshake that cost us a signature in vain.
	abandonedFor = 90 * time.Second
	// knownFor is how long an address or a shape is remembered.
	knownFor = 7 * 24 * time.Hour
	// browserConnections is the most that one browser opens at once.
	browserConnections = 8
)

// evidence is what an edge remembers of its clients' handshakes. All loops share it.
type evidence struct {
	// visitors and shapes finished one in calm times. Regulars did so twice, so passers-by cannot push them out.
	visitors, regulars, shapes recent.Set
	abandoned                  recent.Set
	// ticketRate keeps all the tickets that one address has earned from being worth more than a few browsers.
	ticketRate *counters.Limit
	seed       maphash.Seed
}

func newEvidence(table *counters.Table) evidence {
	return evidence{
		visitors: make(recent.Set, 1<<15), regulars: make(recent.Set, 1<<15), shapes: make(recent.Set, 1<<14), abandoned: make(recent.Set, 1<<16),
		ticketRate: table.Limit(counters.LimitSpec{
			Name: "ticket_rate", Rate: counters.Rate{Count: 2, Per: time.Second}, Burst: 2 * browserConnections, Sync: counters.Local,
		}),
		seed: maphash.MakeSeed(),
	}
}

func (e *evidence) shapeOf(prints *hello.Fingerprints) uint64 {
	return maphash.Bytes(e.seed, prints.Steady[:])
}

// weigh places a client whose ClientHello is whole.
func (l *loop) weigh(c *Conn) turns.Claim {
	e, address := &l.edge.evidence, c.account.Key.Hash()
	claim := turns.Claim{Lane: turns.Stranger}
	switch {
	case c.account.Exempt():
		claim.Lane = turns.Known
	case l.victims.StalledLike(&c.account) > browserConnections || e.abandoned.Has(address, abandonedFor, l.now):
		claim.Lane = turns.Heavy
	case e.visitors.Has(address, knownFor, l.now) || e.regulars.Has(address, knownFor, l.now):
		claim.Lane = turns.Known
	}
	all := &l.handshakes
	goesSoon := all.waiting.Len() < handedOver && !l.edge.floodedAt(l.now)
	if goesSoon || !all.hello.Read(c.pending) {
		return claim
	}
	claim.Shape = e.shapeOf(new(hello.Fingerprint(&all.hello.Info)))
	claim.Familiar = e.shapes.Has(claim.Shape, knownFor, l.now)
	standing, _, ok := c.listener.rules.Load().ticketKey.Open(all.hello.Info.ServerName, all.hello.Ticket, l.now)
	switch {
	case !ok || !e.ticketRate.Take(counters.TextKey(binary.BigEndian.AppendUint64(nil, standing.Line)), l.now).Admitted():
	case standing.Settled:
		claim.Lane = turns.Returning
	default:
		claim.Ticketed = true
	}
	return claim
}

// noteFinished learns in calm times. In a flood it learns only where a returning browser is now, for its other connections.
func (l *loop) noteFinished(c *Conn, h *handshake) {
	e, address := &l.edge.evidence, c.account.Key.Hash()
	e.abandoned.Remove(address)
	calm := h.calm && !l.edge.floodedAt(l.now)
	if calm {
		shape, cameBefore := e.shapeOf(h.fingerprints), e.visitors.Has(address, knownFor, l.now)
		if cameBefore {
			e.regulars.Add(address, l.now)
		}
		if !cameBefore || e.shapes.Has(shape, knownFor, l.now) { // an address teaches one shape
			e.shapes.Add(shape, l.now)
		}
	}
	if calm || h.place.Claim.Lane == turns.Returning {
		e.visitors.Add(address, l.now)
	}
}

func (l *loop) noteAbandoned(c *Conn) { l.edge.evidence.abandoned.Add(c.account.Key.Hash(), l.now) }
