package gate

import (
	"testing"
	"time"

	"seawall/counters"
	"seawall/l7/internal/limiter"
)

func TestFirstVersionOfWhatWasLearnedStillLoads(t *testing.T) {
	const saved = `{"version":1,"shapes":null,"limiter":{"proven":40,"kinds":[{"id":7,"usual":100000000,"familiar":true}]}}`
	g := New(Settings{Seats: limiter.Auto, Shield: true})
	if err := g.Load([]byte(saved), 0); err != nil || g.limiter.Cost(&limiter.Request{Kind: 7}, 0) != search || string(g.Save(0)) != saved {
		t.Errorf("%v; saved again as %s", err, g.Save(0))
	}
	if g.Load([]byte(`{"version":2}`), 0) == nil {
		t.Error("a later version was loaded")
	}
}

func FuzzLoad(f *testing.F) {
	f.Add([]byte(`{"version":1,"shapes":"AAAAAAAAAAEAAAABAAAACQAAAAM=","limiter":{"proven":-1,"kinds":[{"id":7,"usual":-5}]}}`))
	f.Fuzz(func(t *testing.T, saved []byte) {
		g, now := New(Settings{Seats: limiter.Auto, Shield: true}), counters.Instant(time.Hour)
		_ = g.Load(saved, now)
		ticket := Ticket{Request: Request{Kind: 7}}
		if !g.Enter(&ticket, now) || ticket.cost <= 0 {
			t.Errorf("an idle gate gave no seat, or a cost of %v", ticket.cost)
		}
	})
}
