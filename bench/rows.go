package main

import (
	"seawall/bench/internal/load"
	"seawall/bench/internal/proxy"
)

// row is one kind of work in the speed table.
type row struct {
	name, title string
	work        load.Work
	adjust      func(*proxy.Settings) // from openLimits, if set
	refused     bool                  // every request gets 429
	cached      bool                  // no request may reach the origin
	crossCheck  bool                  // one round of hey, in place of wrk's many
	tool        load.Tool             // in place of wrk, if set
	slowStart   bool                  // its connections take long to open, so its rounds are three times as long
	wholeTurns  bool
	ownTool     bool // the tool is Go code of ours, which can take short turns
	halfLoad    bool // at half the rate that the better peer can take
	allCores    bool // nothing is pinned
}

func rows() []row {
	small := load.Work{Path: "/", Connections: 128}
	handshakes := func(name, title string, key proxy.Key, work load.Work) row {
		work.Path, work.Connections, work.Secure = "/", 32, true
		return row{name: name, title: title, work: work, tool: load.Handshakes, ownTool: true, adjust: func(s *proxy.Settings) { s.TLS = key }}
	}
	return []row{
		{name: "get", title: "Small GET", work: small},
		{name: "conns", title: "Small GET, 4,000 connections", work: load.Work{Path: "/", Connections: 4000}, slowStart: true, wholeTurns: true},
		{name: "clients", title: "Small GET, 10,000 addresses", work: load.Work{Path: "/", Connections: 128, Clients: 10_000},
			adjust: func(s *proxy.Settings) { s.Forwarded = true }},
		{name: "refuse", title: "Refusal with 429", work: small, refused: true,
			adjust: func(s *proxy.Settings) { s.Rate, s.Per, s.Burst = 1, proxy.Minute, 1 }},
		{name: "connect", title: "New connection per request", work: load.Work{Path: "/", Connections: 128, Reconnect: true}},
		{name: "post", title: "16 KiB POST", work: load.Work{Path: "/", Connections: 128, BodySize: 16 << 10},
			adjust: func(s *proxy.Settings) { s.Buffer = 32 << 10 }},
		{name: "large", title: "1 MiB reply", work: load.Work{Path: "/large", Connections: 32}, wholeTurns: true,
			adjust: func(s *proxy.Settings) { s.Buffer, s.Splice = 256<<10, true }},
		{name: "tcp", title: "TCP relay, small messages", work: small,
			adjust: func(s *proxy.Settings) { s.TCP = true }},
		{name: "tcp-bulk", title: "TCP relay, 1 MiB replies", work: load.Work{Path: "/large", Connections: 32}, wholeTurns: true,
			adjust: func(s *proxy.Settings) { s.TCP, s.Buffer, s.Splice = true, 256<<10, true }},
		{name: "cache", title: "Cache hit", work: load.Work{Path: "/fresh", Connections: 128}, cached: true,
			adjust: func(s *proxy.Settings) { s.Cache = true }},
		{name: "tls", title: "Small GET over TLS", work: load.Work{Path: "/", Connections: 128, Secure: true}, slowStart: true},
		{name: "h2", title: "Small GET over HTTP/2", work: load.Work{Path: "/", Connections: 16, Streams: 8, Secure: true}, tool: load.H2load},
		{name: "grpc", title: "gRPC, unary", work: load.Work{Path: grpcPath, Connections: 16, Streams: 8, Secure: true, GRPC: true}, tool: load.H2load},
		handshakes("handshake", "Full TLS handshake per request", proxy.ECDSA, load.Work{}),
		handshakes("handshake-rsa", "Full handshake, RSA", proxy.RSA, load.Work{}),
		handshakes("handshake-pq", "Full handshake, post-quantum", proxy.ECDSA, load.Work{PostQuantum: true}),
		handshakes("resumed", "Resumed handshake per request", proxy.ECDSA, load.Work{Resume: true}),
		handshakes("resumed-rsa", "Resumed handshake, RSA", proxy.RSA, load.Work{Resume: true}),
		handshakes("resumed-pq", "Resumed handshake, post-quantum", proxy.ECDSA, load.Work{Resume: true, PostQuantum: true}),
		{name: "latency", title: "Small GET at half capacity", work: small, tool: load.H2load, halfLoad: true},
		{name: "latency-tls", title: "Small GET over TLS at half capacity", work: load.Work{Path: "/", Connections: 128, Secure: true}, tool: load.H2load, halfLoad: true},
		{name: "cores", title: "Small GET, all cores shared", work: small, allCores: true},
		{name: "hey", title: "Small GET, one run of hey", work: small, tool: load.Hey, crossCheck: true},
	}
}

// inShortTurns leaves out the loads that would go on keeping a proxy busy while they are stopped.
func (r row) inShortTurns() bool {
	return (r.tool == nil || r.ownTool) && !r.wholeTurns
}

func (r row) settings() proxy.Settings {
	// nginx counts its upstream connections too.
	s := openLimits(2*r.work.Connections + 1024)
	if r.work.Secure {
		s.TLS = proxy.ECDSA
	}
	s.GRPC = r.work.GRPC
	if r.adjust != nil {
		r.adjust(&s)
	}
	return s
}

// defended is settings with the shield on, which has nothing to do in a relay of plain TCP.
func (r row) defended() proxy.Settings {
	s := r.settings()
	if !s.TCP {
		s.Flags = append(s.Flags, "--shield")
	}
	return s
}
