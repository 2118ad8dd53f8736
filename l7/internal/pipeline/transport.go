package pipeline

import (
	"errors"
	"net/netip"

	"seawall/counters"
	"seawall/l7/internal/wire"
	"seawall/netedge"
)

// The faults of an upstream. Besides these, netedge.ErrDeadline means that it was too slow.
var (
	ErrUpstreamClosed = errors.New("the upstream closed its connection")
	ErrBadReply       = errors.New("the upstream's reply is malformed")
)

// Upstream is where a route's requests go.
type Upstream struct {
	*netedge.Upstream
	// Host stands in for the one that an HTTP/1.0 client may leave out.
	Host   string
	Demand *Demand
}

// Transport carries one request to its upstream, and the reply back, in the upstream's protocol. It is
// reused. Send and Receive do not wait: their caller does, on the request's Conn, when neither has moved.
type Transport interface {
	// Open finds a connection and begins the request. For a retry it takes a new connection.
	Open(r *Request, retry bool, deadline counters.Instant) error
	// Send moves one piece of the request, which it takes from [Request.NextPiece]. If the upstream takes no
	// more, that is not yet an error, as it may have answered.
	Send() (moved bool, err error)
	// Receive moves one piece of the reply to [Request.WriteHead] or [Request.Write], and returns their error.
	Receive() (moved bool, err error)
	// WantsBody reports whether the transport has sent all that it was given, and would take more.
	WantsBody() bool
	// Close follows every Open that succeeded, with the error that ended the try. It reports whether the
	// request may be sent again.
	Close(err error) (retry bool)
}

// TargetToSend returns the target that the upstream gets.
func (r *Request) TargetToSend() []byte {
	target := r.Target
	if r.UpstreamTarget != nil {
		target = r.UpstreamTarget
	}
	target = target[r.Rewritten.Stripped:]
	if (r.Absolute || r.Rewritten.Stripped > 0) && (len(target) == 0 || target[0] != '/') {
		return append([]byte{'/'}, target...)
	}
	return target
}

// HostToSend returns the host that the upstream gets, and whether the client's Host line says just that.
func (r *Request) HostToSend() (host []byte, asSent bool) {
	switch {
	case r.Rewritten.Host != nil:
		return r.Rewritten.Host, false
	case len(r.Host) == 0:
		return []byte(r.Upstream.Host), false
	}
	return r.Host, !r.Absolute && r.Has(wire.Host)
}

// UpstreamFields settles the fields that the upstream gets: the request's lines that are of none of the
// dropped kinds, then the added ones, which last until the next wait. The transport adds its own framing.
func (r *Request) UpstreamFields() (dropped wire.Kind, added wire.Lines) {
	dropped = wire.PerHop | wire.Lookalike | wire.ForwardedFor | wire.RealIP
	if !r.Proxied() {
		dropped |= wire.Forwarding
		r.removeClientHeader()
	}
	if r.Lists(wire.Expect, "100-continue") {
		dropped |= wire.Expect
	}
	r.Loop.Text = append(r.appendForwarding(r.Loop.Text[:0], dropped), r.Added...)
	return dropped, r.Loop.Text
}

// removeClientHeader drops a client's own claim in the field that the upstream expects from a proxy.
func (r *Request) removeClientHeader() {
	name := r.Settings.ClientHeader.Name()
	for i := 0; name != "x-forwarded-for" && i < r.Len(); i++ {
		if wire.SameName(r.Name(i), name) {
			r.Remove(i)
		}
	}
}

func (r *Request) appendForwarding(lines []byte, dropped wire.Kind) []byte {
	lines = append(lines, "X-Forwarded-For: "...)
	for i := 0; r.Proxied() && r.Has(wire.ForwardedFor) && i < r.Len(); i++ {
		if r.Kind(i) == wire.ForwardedFor && len(r.Value(i)) > 0 {
			lines = append(append(lines, r.Value(i)...), ", "...)
		}
	}
	start := len(lines)
	lines = appendAddr(lines, r.Conn.Peer())
	peer := lines[start:]
	lines = append(lines, "X-Real-IP: "...)
	if r.Client == r.Conn.Peer() {
		lines = append(lines, peer...)
	} else {
		lines = appendAddr(lines, r.Client)
	}
	switch {
	case r.Has(wire.ForwardedProto &^ dropped), r.Rewritten.Supplied&wire.ForwardedProto != 0:
	case r.OverHTTPS():
		lines = append(lines, "X-Forwarded-Proto: https\r\n"...)
	default:
		lines = append(lines, "X-Forwarded-Proto: http\r\n"...)
	}
	if !r.Has(wire.ForwardedHost&^dropped) && len(r.Host) > 0 && r.Rewritten.Supplied&wire.ForwardedHost == 0 {
		lines = wire.AppendField(lines, "X-Forwarded-Host", r.Host)
	}
	return lines
}

func appendAddr(lines []byte, addr netip.Addr) []byte { return append(addr.AppendTo(lines), "\r\n"...) }
