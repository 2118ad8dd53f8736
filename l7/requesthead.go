package l7

import (
	"bytes"
	"strconv"

	"seawall/l7/internal/wire"
)

// composeRequest writes the head for the upstream: the client's own lines, less those that end at this
// hop or that only a trusted proxy may write, then our framing and forwarding fields.
func (x *exchange) composeRequest(defaultHost string) {
	r := &x.request
	dropped := wire.PerHop | wire.Lookalike | wire.ForwardedFor | wire.RealIP
	if !x.peerSpeaksForClient() {
		dropped |= wire.Forwarding
		x.removeClientHeader()
	}
	if r.Lists(wire.Expect, "100-continue") {
		dropped |= wire.Expect
	}
	if hasLeadingZero(&r.Fields) {
		dropped |= wire.ContentLength
	}

	head := r.AppendLine(x.upstreamHead[:0])
	switch {
	case r.Absolute:
		head, dropped = appendField(head, "Host: ", r.Host), dropped|wire.Host
	case len(r.Host) == 0:
		head, dropped = appendField(head, "Host: ", []byte(defaultHost)), dropped|wire.Host
	}
	head = x.appendForwarding(r.AppendExcept(head, dropped), dropped)
	head = x.passage.AppendRequestFields(head)
	if r.WebSocket {
		head = appendField(append(head, "Connection: Upgrade\r\n"...), "Upgrade: ", []byte("websocket"))
	} else if r.HTTP11 && r.Lists(wire.TE, "trailers") {
		head = append(head, "TE: trailers\r\n"...)
	}
	x.upstreamHead = x.appendFraming(head, dropped&wire.ContentLength != 0)
}

// removeClientHeader drops a client's own claim in the field that the upstream expects from a proxy.
func (x *exchange) removeClientHeader() {
	name := x.snapshot.clientHeader.Name()
	for i := 0; name != "x-forwarded-for" && i < x.request.Len(); i++ {
		if wire.SameName(x.request.Name(i), name) {
			x.request.Remove(i)
		}
	}
}

func (x *exchange) appendForwarding(head []byte, dropped wire.Kind) []byte {
	r := &x.request
	head = append(head, "X-Forwarded-For: "...)
	for i := 0; x.peerSpeaksForClient() && r.Has(wire.ForwardedFor) && i < r.Len(); i++ {
		if r.Kind(i) == wire.ForwardedFor && len(r.Value(i)) > 0 {
			head = append(append(head, r.Value(i)...), ", "...)
		}
	}
	start := len(head)
	head = appendAddrField(head, "", x.conn.Peer())
	if x.passage.Client == x.conn.Peer() {
		peerLine := head[start:]
		head = append(append(head, "X-Real-IP: "...), peerLine...)
	} else {
		head = appendAddrField(head, "X-Real-IP: ", x.passage.Client)
	}
	switch {
	case r.Has(wire.ForwardedProto &^ dropped):
	case x.conn.Secure():
		head = append(head, "X-Forwarded-Proto: https\r\n"...)
	default:
		head = append(head, "X-Forwarded-Proto: http\r\n"...)
	}
	if !r.Has(wire.ForwardedHost&^dropped) && len(r.Host) > 0 {
		head = appendField(head, "X-Forwarded-Host: ", r.Host)
	}
	return head
}

// appendFraming ends the head. A chunked body that is already whole gets a length, which more
// upstreams understand, unless it has trailers to carry.
func (x *exchange) appendFraming(head []byte, restateLength bool) []byte {
	const chunkedEnd = "Transfer-Encoding: chunked\r\n\r\n"
	body := &x.requestBody
	switch {
	case restateLength:
		head = appendLength(head, x.request.BodySize)
	case x.request.BodySize != wire.Chunked:
	case !body.Done():
		return append(head, chunkedEnd...)
	case body.Trailers().Len() == 0:
		head = appendLength(head, body.Size())
	default:
		x.toUpstream.Append(x.appendRequestChunkEnd(x.worker.text[:0], body.Size()))
		return wire.AppendChunkStart(append(head, chunkedEnd...), body.Size())
	}
	return append(head, "\r\n"...)
}

func (x *exchange) appendRequestChunkEnd(dst []byte, size int64) []byte {
	x.snapshot.screen.FilterTrailers(x.requestBody.Trailers())
	x.worker.text = x.requestBody.AppendChunkEnd(dst, size)
	return x.worker.text
}

func appendLength(head []byte, size int64) []byte {
	return append(strconv.AppendInt(append(head, "Content-Length: "...), size, 10), "\r\n"...)
}

// hasLeadingZero finds a length that some readers would take for octal.
func hasLeadingZero(fields *wire.Fields) bool {
	digits := fields.First(wire.ContentLength)
	return len(digits) > 1 && digits[0] == '0'
}

// authenticatesConnection reports whether the upstream may take the whole connection for this client's.
func authenticatesConnection(r *wire.Request) bool {
	for i := 0; r.Has(wire.Authorization) && i < r.Len(); i++ {
		if r.Kind(i) == wire.Authorization {
			scheme, _, _ := bytes.Cut(r.Value(i), []byte{' '})
			if wire.EqualFold(scheme, "ntlm") || wire.EqualFold(scheme, "negotiate") {
				return true
			}
		}
	}
	return false
}
