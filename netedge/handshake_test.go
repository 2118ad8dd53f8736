package netedge

import (
	"bufio"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"seawall/netedge/internal/turns"
)

// fingerprinter answers a line with the fingerprints of the connection, as a stream of it has them.
type fingerprinter struct{ lines }

func (fingerprinter) Serve(c *Conn) Next {
	c.Discard(len(c.Buffered()))
	var answer []byte
	c.Spawn(func(stream *Conn) {
		answer = fmt.Appendf(nil, "%s %s %t\n", stream.JA4(), stream.SteadyJA4(), stream.JA4() == nil)
		c.Signal()
	})
	for answer == nil && c.Wait(0, Never) == nil {
	}
	_, _ = c.Send(answer)
	return KeepAlive
}

func selfSigned(t *testing.T) []tls.Certificate {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key)
	must(t, err)
	return []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}
}

func TestFingerprints(t *testing.T) {
	newRig(t, Options{Loops: 1}, Rules{Protocol: fingerprinter{}}).dial("127.0.0.1", "\n").expect("  true\n")

	r := newRig(t, Options{Loops: 1}, Rules{Protocol: fingerprinter{}, Certificates: selfSigned(t)})
	config := &tls.Config{InsecureSkipVerify: true, ServerName: "app.example", NextProtos: []string{"http/1.1"}, ClientSessionCache: tls.NewLRUClientSessionCache(1)}
	visit := func() (exact, steady string) {
		client := tls.Client(r.dial("127.0.0.1", "").TCPConn, config)
		_, err := fmt.Fprintln(client)
		must(t, err)
		_, err = fmt.Fscan(bufio.NewReader(client), &exact, &steady)
		must(t, err)
		return exact, steady
	}
	first, firstSteady := visit()
	resumed, resumedSteady := visit()
	if !strings.HasPrefix(first, "t13d") || first[8:11] != "h1_" || first == resumed || firstSteady != resumedSteady {
		t.Errorf("first %s (steady %s), resumed %s (steady %s)", first, firstSteady, resumed, resumedSteady)
	}
}

// browser keeps its tickets. Its protocols give it a shape.
func browser(protocols ...string) *tls.Config {
	return &tls.Config{InsecureSkipVerify: true, ServerName: "app.example", NextProtos: protocols, ClientSessionCache: tls.NewLRUClientSessionCache(1)}
}

// greeter is a client whose hello the edge has seen.
type greeter struct {
	*tls.Conn
	t      *testing.T
	source string
	done   chan error
}

// firstWrite tells when the hello has been sent.
type firstWrite struct {
	net.Conn
	sent func()
}

func (w firstWrite) Write(p []byte) (int, error) {
	defer w.sent()
	return w.Conn.Write(p)
}

func (r *rig) greet(source string, config *tls.Config) greeter {
	sent := make(chan struct{})
	wire := firstWrite{r.dial(source, "").TCPConn, sync.OnceFunc(func() { close(sent) })}
	g := greeter{tls.Client(wire, config), r.t, source, make(chan error, 1)}
	go func() { g.done <- g.Handshake() }()
	<-sent
	r.Census()
	return g
}

// isServed waits for the handshake, and for a reply, which brings the ticket along.
func (g greeter) isServed() greeter {
	g.t.Helper()
	must(g.t, <-g.done)
	return g.asks()
}

func (g greeter) asks() greeter {
	g.t.Helper()
	var answer string
	_, err := fmt.Fprintln(g)
	must(g.t, err)
	_, err = fmt.Fscanln(bufio.NewReader(g), &answer)
	if answer != g.source {
		g.t.Fatalf("%s got %q (%v)", g.source, answer, err)
	}
	return g
}

// turnstile holds each full handshake up, on its worker, until the test lets one through.
type turnstile struct {
	*rig
	closed atomic.Bool
	turns  chan struct{}
	open   func()
}

func newTurnstile(t *testing.T, rules Rules) *turnstile {
	s := &turnstile{turns: make(chan struct{}, 1000)}
	rules.Certificates, rules.Certify = selfSigned(t), func(*tls.ClientHelloInfo) *tls.Certificate {
		if s.closed.Load() {
			<-s.turns
		}
		return nil
	}
	s.rig, s.open = newRig(t, Options{Loops: 1}, rules), sync.OnceFunc(func() { close(s.turns) })
	t.Cleanup(s.open)
	return s
}

func (s *turnstile) admit(handshakes int) {
	for range handshakes {
		s.turns <- struct{}{}
	}
}

// flood closes the turnstile, and sends more hellos than make a crowd, each from a new address.
func (s *turnstile) flood() (bots []greeter) {
	s.closed.Store(true)
	for i := range handedOver + crowd + 2 {
		bots = append(bots, s.greet(fmt.Sprint("127.1.0.", i+1), browser("h2")))
	}
	return bots
}

func (s *turnstile) claimOf(g greeter) (claim turns.Claim) {
	s.onEachLoop(func(l *loop) {
		for c := range l.clients {
			if c.account.Peer.String() == g.LocalAddr().String() {
				claim = c.handshake.place.Claim
			}
		}
	})
	return claim
}

func TestEvidenceGoesBeforeAFlood(t *testing.T) {
	s := newTurnstile(t, Rules{})
	regular := browser("http/1.1")
	bystander := s.greet("127.0.0.2", regular).isServed()
	s.flood()
	bystander.asks()

	newcomer, known, returning := s.greet("127.0.0.3", browser("http/1.1")), s.greet("127.0.0.2", browser("h2")), s.greet("127.0.0.4", regular)
	s.admit(handedOver)
	if !returning.isServed().ConnectionState().DidResume {
		t.Error("the ticket was not taken")
	}
	s.admit(1)
	known.isServed()
	s.admit(2) // the flood's share may come first
	newcomer.isServed()
	if !s.Flooded() {
		t.Error("no flood is reported")
	}
	s.open()
	if s.advance(floodLasts); s.Flooded() {
		t.Error("the flood has no end")
	}
}

func TestAPauseHoldsUpHandshakesAlone(t *testing.T) {
	var begun atomic.Int32
	r := newRig(t, Options{Loops: 1}, Rules{Certificates: selfSigned(t), Certify: func(*tls.ClientHelloInfo) *tls.Certificate {
		begun.Add(1)
		return nil
	}})
	bystander := r.greet("127.0.0.2", browser()).isServed()
	before := begun.Load()
	var newcomer greeter
	r.PauseHandshakes(func() {
		newcomer = r.greet("127.0.0.3", browser())
		for range 100 {
			bystander.asks()
		}
		if begun.Load() != before {
			t.Error("a handshake went on in the pause")
		}
	})
	newcomer.isServed()
}

func TestAFleetEarnsNoEvidenceCheaply(t *testing.T) {
	s := newTurnstile(t, Rules{})
	var stock []*tls.Config
	for i := range 2*browserConnections + 1 {
		stock = append(stock, browser([]string{"http/1.1", "http/1.0"}[min(i, 1)]))
		s.greet("127.0.0.2", stock[i]).isServed()
	}
	bots, late := s.flood(), browser("h2")
	s.admit(len(bots) + 1)
	s.greet("127.0.0.3", late).isServed()
	for _, bot := range bots {
		bot.isServed()
	}
	for i := range handedOver {
		s.greet(fmt.Sprint("127.2.0.", i+1), browser("h2"))
	}
	ticket, address := s.claimOf(s.greet("127.0.0.4", late)), s.claimOf(s.greet("127.0.0.3", browser("h2")))
	if ticket.Lane != turns.Stranger || !ticket.Ticketed || address.Lane != turns.Stranger || address.Familiar {
		t.Errorf("a visit during the flood gives its ticket %+v, and its address and shape %+v", ticket, address)
	}
	for i, config := range stock {
		claim := s.claimOf(s.greet(fmt.Sprint("127.3.0.", i+1), config))
		if claim.Lane == turns.Returning != (i < 2*browserConnections) || claim.Familiar != (i == 0) {
			t.Errorf("ticket %d of one address has %+v", i, claim)
		}
	}
}

// heldBack takes a step when it has its second message ready, one to send it, and one when it has.
type heldBack struct {
	net.Conn
	writes int
	steps  chan struct{}
}

func (h *heldBack) Write(p []byte) (int, error) {
	if h.writes++; h.writes == 2 {
		h.steps <- struct{}{}
		h.steps <- struct{}{}
		defer close(h.steps)
	}
	return h.Conn.Write(p)
}

func TestALaterStepWaitsForATurnToo(t *testing.T) {
	s := newTurnstile(t, Rules{})
	config := browser()
	config.MaxVersion = tls.VersionTLS12
	wire := &heldBack{Conn: s.dial("127.0.0.2", "").TCPConn, steps: make(chan struct{})}
	g := greeter{tls.Client(wire, config), t, "127.0.0.2", make(chan error, 1)}
	go func() { g.done <- g.Handshake() }()
	<-wire.steps
	bots := s.flood()
	<-wire.steps
	<-wire.steps
	s.Census()
	s.onEachLoop(func(l *loop) {
		if h := &l.handshakes; h.away != handedOver || h.waiting.Len() != len(bots)-handedOver+1 {
			t.Errorf("the worker has %d, and %d wait", h.away, h.waiting.Len())
		}
	})
	s.open()
	g.isServed()
}

func TestTheWaitForATurnIsNotTheClientsFault(t *testing.T) {
	s := newTurnstile(t, Rules{HeaderTimeout: 10 * time.Second})
	bots := s.flood()
	s.advance(10*time.Second - time.Millisecond)
	s.admit(handedOver)
	for _, bot := range bots[:handedOver] {
		bot.isServed()
	}
	s.advance(time.Second)
	s.open()
	served := 0
	for _, bot := range bots[handedOver:] {
		if <-bot.done == nil {
			bot.asks()
			served++
		}
	}
	if refused := s.Census().Refused; served != handedOver || len(refused) > 0 {
		t.Errorf("%d of those whose turn came at the last moment were served; refused: %v", served, refused)
	}
}

func TestAConnectionMayEndWhileItsHandshakeIsAway(t *testing.T) {
	s := newTurnstile(t, Rules{})
	bots := s.flood()
	s.advance(time.Second)
	if evicted := s.Shed(handedOver); evicted != handedOver {
		t.Fatalf("%d were evicted", evicted)
	}
	for _, bot := range bots[handedOver+1:] {
		bot.NetConn().Close()
	}
	if s.Census(); s.Open() != 1 {
		t.Errorf("%d connections hold a slot, want the one that still waits", s.Open())
	}
	s.open()
	bots[handedOver].isServed()
}

func TestTicketsGoWhereTheSecretIs(t *testing.T) {
	edge := func(secret string) *rig {
		return newRig(t, Options{Loops: 1}, Rules{Certificates: selfSigned(t), TicketSecret: []byte(secret)})
	}
	own, shared, other := edge("one"), edge("one"), edge("another")
	for _, c := range []struct {
		version uint16
		second  *rig
		resumes bool
	}{
		{tls.VersionTLS13, own, true}, {tls.VersionTLS13, shared, true}, {tls.VersionTLS13, other, false},
		{tls.VersionTLS12, own, true}, {tls.VersionTLS12, shared, false}, // its ticket holds the keys of past traffic
	} {
		config := browser()
		config.MaxVersion = c.version
		own.greet("127.0.0.2", config).isServed()
		if got := c.second.greet("127.0.0.2", config).isServed().ConnectionState().DidResume; got != c.resumes {
			t.Errorf("%+v: resumed: %v", c, got)
		}
	}
}
