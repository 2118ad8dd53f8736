package netedge

import (
	"bytes"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"net/netip"
	"testing"
	"time"

	"seawall/counters"
	"seawall/netedge/internal/account"
	"seawall/netedge/offload"
)

// endings is lines with more ways to end. A request that offloads waits until release is closed.
type endings struct {
	lines
	pool    *offload.Pool
	release chan struct{}
}

func (e endings) Scan(data []byte, seen int) HeadState {
	if bytes.HasPrefix(data, []byte("crash in Scan")) {
		panic("as asked")
	}
	return e.lines.Scan(data, seen)
}

func (e endings) SlowHead(c *Conn) []byte {
	if string(c.pending) == "crash in SlowHead" {
		panic("as asked")
	}
	return e.lines.SlowHead(c)
}

func (e endings) Serve(c *Conn) Next {
	line, _, _ := bytes.Cut(c.Buffered(), []byte("\n"))
	switch string(line) {
	case "abort":
		return Abort
	case "close", "linger":
		c.Discard(len(line) + 1)
		return map[string]Next{"close": Close, "linger": Linger}[string(line)]
	case "close the socket":
		c.Close()
		return KeepAlive
	case "pour":
		for {
			if n, err := c.Send(c.Scratch()); err != nil || n == 0 && c.Wait(Reading, Never) != nil {
				return Abort
			}
		}
	case "crash in Offload":
		_ = c.Offload(e.pool, func() { panic("as asked") })
	case "offload":
		_ = c.Wait(Idle, c.Now().Add(1)) // so that it can be evicted
		_ = c.Offload(e.pool, func() { <-e.release })
	case "streams":
		c.OpenStream(nowhere{}, []byte("a\n"))
		c.OpenStream(crashesAtEnd{}, []byte("a\n"))
		c.OpenStream(nowhere{}, []byte("crash\n"))
		c.OpenStream(nowhere{}, []byte("work\n")).Cancel()
		if c.OpenStream(nowhere{}, nil) != nil {
			return e.lines.Serve(c) // one too many was let in, and the connection stays
		}
		c.Spawn(func(*Conn) { panic("as asked") })
		return Abort
	}
	return e.lines.Serve(c)
}

type crashesAtEnd struct{ nowhere }

func (crashesAtEnd) End(Next) { panic("as asked") }

const endingClient = "127.0.0.2"

func newEndings(t *testing.T, change func(*Rules)) (*rig, endings) {
	protocol := endings{pool: &offload.Pool{Workers: 1, Queue: 1}, release: make(chan struct{})}
	rules := Rules{
		Protocol: protocol, ConnsPerIP: 1, ClusterConnsPerIP: 1, StreamsPerIP: 4, Bans: BansOff,
		HeaderTimeout: time.Second, IdleTimeout: time.Minute, MinRate: 1 << 20, MinRateGrace: time.Second,
	}
	if change != nil {
		change(&rules)
	}
	return newRig(t, Options{Loops: 2}, rules), protocol
}

// expectNoSlots then takes each kind of slot up to its limit.
func (r *rig) expectNoSlots() {
	r.t.Helper()
	for deadline := time.Now().Add(patience); r.Open() != 0; r.Census() {
		if time.Now().After(deadline) {
			r.t.Fatalf("%d slots are held", r.Open())
		}
	}
	r.Census()
	rules, now := r.listener.rules.Load(), r.Now()
	key := counters.AddrKey(netip.MustParseAddr(endingClient), 64)
	_, addressFree := r.table.AcquireSlot(key, 1, now)
	_, streamsFree := r.table.AcquireSlot(key.Join(rules.streamScope), 1, now)
	_, cluster := rules.clusterConns.AcquireUnsynced(key, now)
	conns := r.loops[0].conns.Load() + r.loops[1].conns.Load()
	if !addressFree || !streamsFree || !cluster.Admitted() || conns != 0 {
		r.t.Errorf("free: address %v, streams %v, cluster %v; the loops count %d", addressFree, streamsFree, cluster.Admitted(), conns)
	}
}

func TestEveryEndingReleasesItsSlots(t *testing.T) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, &key.PublicKey, key)
	must(t, err)
	secure := func(r *Rules) { r.Certificates = []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}} }
	proxied := func(r *Rules) { r.ProxyProtocol, r.Trusted = true, set(endingClient+"/32") }
	leave := func(_ *rig, c caller) { c.Close() }
	wait := func(r *rig, _ caller) {
		for range 40 {
			r.advance(2 * time.Second)
		}
	}
	evict := func(r *rig, _ caller) {
		r.SetMaxConns(1)
		r.advance(account.StallAge)
		r.dial("127.0.0.3", "abort\n").expectEnd()
	}
	for name, ending := range map[string]struct {
		rules   func(*Rules)
		first   string
		then    func(*rig, caller)
		refusal string
	}{
		"denied":    {rules: func(r *Rules) { r.Deny = set(endingClient + "/32") }, refusal: "denied"},
		"untrusted": {rules: func(r *Rules) { r.TrustedOnly = true }, refusal: "untrusted"},
		"over the cluster's limit": {rules: func(r *Rules) { r.ConnsPerIP = 2 }, refusal: "cluster_conns_per_ip",
			then: func(r *rig, c caller) { r.dial(endingClient, "").expectEnd(); c.Close() }},
		"no room": {first: "abort\n", refusal: "max_conns", then: func(r *rig, _ caller) {
			r.SetMaxConns(1)
			r.dial("127.0.0.3", "work\n")
			r.dial(endingClient, "").expectEnd()
			r.onEachLoop(func(l *loop) {
				for c := range l.clients {
					c.Reset()
				}
			})
		}},
		"client leaves unused":      {then: leave},
		"client leaves in a head":   {first: "unfinished", then: leave},
		"client leaves in a body":   {first: "upload\n", then: leave},
		"client resets":             {first: "a\n", then: func(_ *rig, c caller) { _ = c.SetLinger(0); c.Close() }},
		"never used":                {then: wait},
		"idle too long":             {first: "a\n", then: wait},
		"slow head":                 {first: "unfinished", then: wait, refusal: "slow_header"},
		"slow body":                 {first: "upload\n", then: wait},
		"slow reader":               {first: "pour\n", then: wait, refusal: "slow_read"},
		"Abort":                     {first: "abort\n"},
		"Close":                     {first: "close\n"},
		"Linger runs out":           {first: "linger\n", then: wait},
		"Linger ends":               {first: "linger\n", then: leave},
		"protocol closes it":        {first: "close the socket\n"},
		"evicted idle":              {first: "a\n", then: evict},
		"evicted in a head":         {first: "unfinished", then: evict, refusal: "evicted"},
		"evicted in a body":         {first: "upload\n", then: evict, refusal: "evicted"},
		"shed":                      {first: "unfinished", then: func(r *rig, _ caller) { r.advance(account.StallAge); r.Shed(1) }, refusal: "evicted"},
		"bad PROXY header":          {rules: proxied, first: "a\n", refusal: "proxy_protocol"},
		"PROXY names a denied":      {rules: func(r *Rules) { proxied(r); r.Deny = set("203.0.113.0/24") }, first: "PROXY TCP4 203.0.113.7 192.0.2.1 1 80\r\n", refusal: "denied"},
		"not TLS":                   {rules: secure, first: "a\n", refusal: "tls_handshake"},
		"slow hello":                {rules: secure, first: "\x16\x03", then: wait, refusal: "slow_header"},
		"failed handshake":          {rules: secure, first: "\x16\x03\x01\x00\x04\x01\x00\x00\x00", then: wait, refusal: "tls_handshake"},
		"streams, ended every way":  {first: "streams\n", refusal: "streams_per_ip"},
		"panic in Serve":            {first: "crash\n"},
		"panic in Scan":             {first: "crash in Scan"},
		"panic in Scan, when idle":  {first: "a\n", then: func(_ *rig, c caller) { c.send("crash in Scan") }},
		"panic in SlowHead":         {first: "crash in SlowHead", then: wait, refusal: "slow_header"},
		"panic in offloaded work":   {first: "crash in Offload\n"},
		"panic at accept":           {rules: func(r *Rules) { r.Protocol = struct{ Protocol }{} }},
		"panic in a visit, unfazed": {first: "a\n", then: func(r *rig, c caller) { r.Visit(0, func() { panic("as asked") }); c.Close() }},
	} {
		t.Run(name, func(t *testing.T) {
			r, _ := newEndings(t, ending.rules)
			c := r.dial(endingClient, ending.first)
			if ending.then != nil {
				ending.then(r, c)
			}
			r.expectNoSlots()
			if refused := r.Census().Refused; ending.refusal != "" && refused[ending.refusal] != 1 {
				t.Errorf("refusals %v, want one %s", refused, ending.refusal)
			}
		})
	}
}

func TestOffloadBlocksNobodyAndWaitsForAFullPool(t *testing.T) {
	r, protocol := newEndings(t, func(r *Rules) { r.ConnsPerIP, r.ClusterConnsPerIP = 0, 0 })
	var waiting []caller
	for range 4 {
		waiting = append(waiting, r.dial(endingClient, "offload\n"))
	}
	r.dial("127.0.0.3", "a\n").expect("127.0.0.3\n")
	close(protocol.release)
	for deadline := time.Now().Add(patience); r.Census().Serving > 0 && time.Now().Before(deadline); {
		r.advance(time.Microsecond * 100)
	}
	for _, c := range waiting {
		c.expect(endingClient + "\n")
	}
}

func TestEvictionDuringOffloadFreesTheSlotsAtOnce(t *testing.T) {
	r, protocol := newEndings(t, nil)
	defer close(protocol.release)
	c := r.dial(endingClient, "offload\n")
	r.SetMaxConns(1)
	r.dial("127.0.0.3", "abort\n").expectEnd()
	c.expectEnd()
	r.expectNoSlots()
}

func TestShutdownReleasesSlotsAndOutlastsOffloadedWork(t *testing.T) {
	r, protocol := newEndings(t, nil)
	c := r.dial(endingClient, "offload\n")
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	cut := make(chan int)
	go func() { cut <- r.Shutdown(ended) }()
	c.expectEnd()
	select {
	case <-cut:
		t.Fatal("the request was left behind")
	default:
		close(protocol.release)
	}
	if n := <-cut; n != 1 {
		t.Errorf("%d connections were cut", n)
	}
	r.expectNoSlots()
}
