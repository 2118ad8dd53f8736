package l7

import (
	"bytes"
	"errors"
	"net/netip"

	"seawall/l7/internal/gate"
	"seawall/l7/internal/screen"
	"seawall/l7/internal/spool"
	"seawall/l7/internal/wire"
	"seawall/l7/policy"
	"seawall/netedge"
)

// keptBuffer is the largest head buffer that an exchange keeps for reuse.
const keptBuffer = 16 << 10

// Ways in which a step ends a request early. Any other error means that the client is gone.
var (
	// errRefused leaves the reason in the passage.
	errRefused = errors.New("refused")
	errLeft    = errors.New("the client left")
)

// exchange is one request and its reply. It is reused, with its buffers.
type exchange struct {
	proxy    *Proxy
	worker   *worker
	conn     *netedge.Conn
	snapshot *snapshot

	request      wire.Request
	passage      screen.Passage
	ticket       gate.Ticket
	cache        cacheUse
	browser      browser
	inlineReader bytes.Reader
	// requestBody and replyBody track the framing of what is being read from each side.
	requestBody, replyBody wire.Body
	toUpstream, toClient   spool.Queue
	// upstreamHead is the request as the upstream gets it, kept whole for a second try.
	upstreamHead []byte
	// replyHead collects a reply's head that comes in pieces.
	replyHead []byte

	progress
}

// progress is how far an exchange has come. It is zero at the start.
type progress struct {
	parsed, begun bool
	// inlineBody is a body that came whole with its head, and stays in the connection's buffer.
	inlineBody []byte
	bodyAsked  bool
	// composed is set if upstreamHead is ready before forward.
	composed            bool
	weighedForChallenge bool
	timing
	// check is set for a request of our own that asks about a session.
	check *sessionCheck
	ranking
	seating
	attempt
	presence
	// status is that of the upstream's reply, once its head is on the way to the client.
	status    int
	keepAlive bool
	chunked   bool
}

// serve is the way of a request.
func (x *exchange) serve(options *policy.Listener) netedge.Next {
	err := x.parse()
	if err == nil {
		err = x.answerLocally(options)
	}
	if err == nil {
		err = x.readBrowser()
	}
	if err == nil {
		err = x.screen((*screen.Screen).Check)
	}
	if err == nil {
		err = x.challenge()
	}
	if err == nil && !x.passage.Route.StreamBody {
		err = x.receiveBody()
	}
	if err == nil {
		err = x.answer()
	}
	switch {
	case err == nil && x.status == statusSwitchingProtocols:
		return x.tunnel()
	case errors.Is(err, errRefused):
		return x.sendRefusal()
	case err != nil && !errors.Is(err, errAnswered):
		x.sitOut()
		return netedge.Abort
	}
	x.leaveGate()
	x.account()
	return x.finishReply()
}

func (x *exchange) parse() error {
	input := x.conn.Buffered()
	size, err := x.worker.parser.Request(&x.request, input[:min(len(input), x.snapshot.maxHead)])
	if err != nil {
		x.beginPassage(x.conn.Peer())
		if errors.Is(err, wire.ErrTooLarge) {
			return x.refuse(screen.HeaderSize)
		}
		return x.refuse(screen.Malformed)
	}
	x.parsed = true
	x.conn.Discard(size)
	x.requestBody.Reset(x.request.BodySize)
	if rest := input[size:]; x.request.BodySize > 0 && x.request.BodySize <= int64(len(rest)) {
		x.inlineBody = rest[:x.request.BodySize]
		x.conn.Discard(len(x.inlineBody))
		x.requestBody.Reset(0)
	}
	x.beginPassage(x.client())
	return nil
}

// client returns the peer, or the address that a trusted peer names.
func (x *exchange) client() netip.Addr {
	if !x.peerSpeaksForClient() {
		return x.conn.Peer()
	}
	return x.snapshot.clientHeader.Client(&x.request.Fields, x.conn.Peer(), x.conn.Rules().Trusted)
}

func (x *exchange) peerSpeaksForClient() bool {
	return x.conn.Trusted() && x.snapshot.clientHeader.Name() != ""
}

func (x *exchange) refuse(reason screen.Reason) error {
	x.passage.Refusal = screen.Refusal{Reason: reason}
	return errRefused
}

// end gives back all that the exchange holds. netedge resets an upstream socket that is still open.
func (x *exchange) end() {
	x.cache.end()
	x.leaveGate()
	x.account()
	x.toUpstream.Reset()
	x.toClient.Reset()
	x.conn.HoldSpool(false)
	if cap(x.upstreamHead) > keptBuffer || cap(x.replyHead) > keptBuffer {
		x.upstreamHead, x.replyHead = nil, nil
	}
	x.browser.end()
	x.worker.keep(x)
}
