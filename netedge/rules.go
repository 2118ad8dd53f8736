package netedge

import (
	"cmp"
	"crypto/tls"
	"math"
	"time"

	"seawall/counters"
	"seawall/netedge/internal/ticket"
)

// Never is a deadline that does not come.
const Never counters.Instant = math.MaxInt64

// After returns the deadline that lies timeout after now, or [Never] if the timeout is off.
func After(now counters.Instant, timeout time.Duration) counters.Instant {
	if timeout <= 0 || timeout > Never.Sub(now) {
		return Never
	}
	return now.Add(timeout)
}

// Rules are one listener's settings.
type Rules struct {
	Protocol Protocol
	// Certificates make the listener speak TLS. A client gets the first that fits the name it asks for, or else the first.
	Certificates []tls.Certificate
	// Certify, if set, does so too, and is asked first; it returns nil to leave a client to Certificates. It alone
	// answers an authority that validates by TLS-ALPN-01 (RFC 8737). It must not block, as other handshakes wait for it.
	Certify func(*tls.ClientHelloInfo) *tls.Certificate
	// TicketSecret lets a session of TLS 1.3 resume wherever it is the same. Without one, tickets are good on this edge alone.
	TicketSecret []byte

	// Scope names the counts of ConnsPerIP and ConnRate. Listeners with the same scope share them.
	Scope      string
	ConnsPerIP int
	// ClusterConnsPerIP caps the sum over all nodes, as it was last synced.
	ClusterConnsPerIP int
	ConnRate          counters.Rate
	// StreamsPerIP and ResetRate bound the open and the cancelled streams of multiplexed connections.
	StreamsPerIP int
	ResetRate    counters.Rate
	IPv6Prefix   int
	// DryRun reports what the limits by address and automatic bans would refuse, and admits it.
	DryRun bool

	Bans BanMode
	// BanTime is the length of a first automatic ban.
	BanTime    time.Duration
	BanPrivate bool
	// Banned holds the bans that an operator made.
	Banned *AddrSet

	Allow, Deny, Trusted *AddrSet
	TrustedOnly          bool
	ProxyProtocol        bool

	HeaderTimeout     time.Duration
	IdleTimeout       time.Duration
	StreamIdleTimeout time.Duration
	// MinRate is in bytes per second.
	MinRate      int64
	MinRateGrace time.Duration
}

// activeRules are Rules bound to the counter table.
type activeRules struct {
	Rules
	scope, streamScope  counters.Key
	connRate, resetRate *counters.Limit
	clusterConns        *counters.Concurrency
	score               *counters.Score
	ticketKey           ticket.Key
}

func (r *Rules) activate(e *Edge) *activeRules {
	table := e.table
	// The heads that one lost line has caught all end within one header timeout.
	score := counters.ScoreSpec{BanTime: r.BanTime, DryRun: r.DryRun, Outage: cmp.Or(r.HeaderTimeout, r.MinRateGrace)}
	active := &activeRules{Rules: *r, score: table.Score(score), ticketKey: e.ticketKey}
	if len(r.TicketSecret) > 0 {
		active.ticketKey = ticket.NewKey(r.TicketSecret)
	}
	suffix := ""
	if r.Scope != "" {
		active.scope, suffix = counters.TextKey([]byte(r.Scope)), " "+r.Scope
	}
	active.connRate = table.Limit(counters.LimitSpec{
		Name: "conn_rate" + suffix, Rate: r.ConnRate, Sync: counters.Local, IPv6Sites: true, DryRun: r.DryRun,
	})
	active.streamScope = counters.TextKey([]byte("streams" + suffix))
	active.resetRate = table.Limit(counters.LimitSpec{
		Name: "reset_rate" + suffix, Rate: r.ResetRate, Sync: counters.Local, IPv6Sites: true, DryRun: r.DryRun,
	})
	if r.ClusterConnsPerIP > 0 {
		active.clusterConns = table.Concurrency(counters.ConcurrencySpec{
			Name: "cluster_conns" + suffix, Max: r.ClusterConnsPerIP, DryRun: r.DryRun,
		})
	}
	return active
}

// Protocol serves the connections of a listener.
type Protocol interface {
	// Scan says how far a request head has come. The first seen bytes were scanned before.
	// It must answer HeadWhole once the bytes reach its size cap.
	Scan(data []byte, seen int) HeadState
	// Serve handles one request, whose head is in [Conn.Buffered].
	Serve(c *Conn) Next
	// SlowHead returns the last words for a client whose head came too slowly.
	SlowHead(c *Conn) []byte
}

// HeadState is the progress of a request head.
type HeadState uint8

const (
	// HeadAbsent means that nothing of a request has come.
	HeadAbsent HeadState = iota
	// HeadPartial means that a head has begun.
	HeadPartial
	// HeadWhole means that the head can be served or refused.
	HeadWhole
)

// Next is what becomes of a connection once it has been served.
type Next uint8

const (
	// Abort resets the connection.
	Abort Next = iota
	// KeepAlive waits for another request.
	KeepAlive
	// Close ends a connection whose client has nothing more to send.
	Close
	// Linger closes our half and drops a bounded amount of input, since closing on unread bytes
	// would reset the connection and destroy the reply.
	Linger
)
