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
}

func rows() []row {
	small := load.Work{Path: "/", Connections: 128}
	return []row{
		{name: "get", title: "Small GET", work: small},
		{name: "refuse", title: "Refusal with 429", work: small, refused: true,
			adjust: func(s *proxy.Settings) { s.Rate, s.Per, s.Burst = 1, proxy.Minute, 1 }},
		{name: "connect", title: "New connection per request", work: load.Work{Path: "/", Connections: 128, Reconnect: true}},
		{name: "post", title: "16 KiB POST", work: load.Work{Path: "/", Connections: 128, BodySize: 16 << 10},
			adjust: func(s *proxy.Settings) { s.Buffer = 32 << 10 }},
		{name: "large", title: "1 MiB reply", work: load.Work{Path: "/large", Connections: 32},
			adjust: func(s *proxy.Settings) { s.Buffer, s.Splice = 256<<10, true }},
		{name: "tcp", title: "TCP relay, small messages", work: small,
			adjust: func(s *proxy.Settings) { s.TCP = true }},
		{name: "tcp-bulk", title: "TCP relay, 1 MiB replies", work: load.Work{Path: "/large", Connections: 32},
			adjust: func(s *proxy.Settings) { s.TCP, s.Buffer, s.Splice = true, 256<<10, true }},
		{name: "cache", title: "Cache hit", work: load.Work{Path: "/fresh", Connections: 128}, cached: true,
			adjust: func(s *proxy.Settings) { s.Cache = true }},
		{name: "hey", title: "Small GET, one run of hey", work: small, crossCheck: true},
	}
}

func (r row) settings() proxy.Settings {
	// nginx counts its upstream connections too.
	s := openLimits(2*r.work.Connections + 1024)
	if r.adjust != nil {
		r.adjust(&s)
	}
	return s
}
