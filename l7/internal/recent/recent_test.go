package recent_test

import (
	"bytes"
	"fmt"
	"math"
	"runtime"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"seawall/counters"
	"seawall/l7/internal/classifier"
	"seawall/l7/internal/recent"
	"seawall/l7/internal/recent/recenttest"
	"seawall/l7/internal/wire"
	"seawall/l7/policy"
)

const (
	start = counters.Instant(1e18)
	tick  = 250 * time.Millisecond
)

func offer(l *recent.Log, loop int, model *recent.Request, client int, now counters.Instant) {
	if isKnown := model.Rank != classifier.Stranger; l.Admits(loop, isKnown) {
		l.Put(loop, isKnown, func(r *recent.Request) {
			*r = *model
			r.Client, r.At = recenttest.Address(client), now
		})
	}
}

func agents(name string) policy.Match { return policy.Match{Agents: []string{name}} }

func TestASmallSitesCountsAreExact(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		l, now := recent.New(2, start), start
		kinds := []*recent.Request{recenttest.Request(recenttest.Address(0), "/", "User-Agent: a"), recenttest.Request(recenttest.Address(0), "/", "User-Agent: b")}
		var times []counters.Instant
		var clients []int
		for range rapid.IntRange(1, 8).Draw(t, "bursts") {
			now = now.Add(time.Duration(rapid.IntRange(2, 100).Draw(t, "pause")) * time.Second)
			l.Collect(false, now)
			kind, client := rapid.IntRange(0, 1).Draw(t, "kind"), rapid.IntRange(1, 3).Draw(t, "client")
			for i := range rapid.IntRange(1, 300).Draw(t, "burst") {
				if offer(l, i%2, kinds[kind], client, now); kind == 0 {
					times, clients = append(times, now), append(clients, client)
				}
			}
		}
		want, addresses := 0.0, map[int]bool{}
		for i, at := range times {
			if now.Sub(at) <= recent.Span {
				want, addresses[clients[i]] = want+1, true
			}
		}
		l.Read(time.Hour, now, func(sample, _ []*recent.Request) {
			if got := recent.Select(sample, agents("a"), nil); recent.Count(got) != want || recent.Addresses(got) != int64(len(addresses)) {
				t.Fatalf("%v requests from %d, want %v from %d", recent.Count(got), recent.Addresses(got), want, len(addresses))
			}
		})
	})
}

func TestAFloodHidesNoMemberAndIsCountedFairly(t *testing.T) {
	l, now := recent.New(2, start), start
	bot, steady, member := recenttest.Request(recenttest.Address(0), "/", "User-Agent: bot"), recenttest.Request(recenttest.Address(0), "/", "User-Agent: steady"),
		recenttest.Request(recenttest.Address(0), "/", "User-Agent: member")
	member.Rank = classifier.Member
	const calmTicks, floodTicks, perTick = 400, 240, 3000
	for n := range calmTicks + floodTicks {
		offer(l, 0, member, n%10, now)
		for i := 0; n >= calmTicks && i < perTick; i++ {
			offer(l, i%2, bot, n*perTick+i, now)
			offer(l, i%2, steady, i%20, now)
		}
		now = now.Add(tick)
		l.Collect(n >= calmTicks+8, now)
	}
	// The bounds are over five standard deviations.
	near := func(what string, got, want float64) {
		if math.Abs(got/want-1) > 0.25 {
			t.Errorf("%s: %.0f, want %.0f", what, got, want)
		}
	}
	l.Read(recent.Span, now, func(sample, calm []*recent.Request) {
		bots, steadies := recent.Select(sample, agents("bot"), nil), recent.Select(sample, agents("steady"), nil)
		near("the fleet's requests", recent.Count(bots), floodTicks*perTick)
		near("its addresses", float64(recent.Addresses(bots)), floodTicks*perTick)
		near("the steady addresses", float64(recent.Addresses(steadies)), 20)
		if got := recent.Count(recent.Select(sample, agents("member"), nil)); got != calmTicks+floodTicks {
			t.Errorf("%v requests of members", got)
		}
		if kept := len(recent.Select(calm, agents("member"), nil)); kept < 40 {
			t.Errorf("the flood's first seconds have left %d of the calm's requests", kept)
		}
	})
}

func TestMemoryIsFlat(t *testing.T) {
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before, l, now := heap(), recent.New(1, start), start
	var levels []int64
	for n := range 10_000_000 {
		if l.Admits(0, n%2 == 0) {
			l.Put(0, n%2 == 0, func(r *recent.Request) {
				r.Set(recenttest.Subject(recenttest.Address(n), fmt.Sprint("/page", n), fmt.Sprint("User-Agent: agent", n)), &recent.Outcome{At: now})
			})
		}
		if n%250_000 == 0 {
			now = now.Add(tick)
			l.Collect(false, now)
		}
		if (n+1)%5_000_000 == 0 {
			levels = append(levels, heap()-before)
		}
	}
	if levels[1] > 8<<20 || levels[1] > levels[0]+1<<20 {
		t.Errorf("the sample takes %d bytes, and later %d", levels[0], levels[1])
	}
	runtime.KeepAlive(l)
}

func TestATapThatIsNotReadCountsWhatItLoses(t *testing.T) {
	l := recent.New(1, start)
	tap, _ := l.Open(policy.Match{})
	for range 600 {
		tap.Put(func(*recent.Request) {})
	}
	if taken, lost := tap.Take(nil); len(taken) != 512 || lost != 88 {
		t.Errorf("%d taken, %d lost", len(taken), lost)
	}
	for range 7 {
		_, _ = l.Open(policy.Match{})
	}
	if _, err := l.Open(policy.Match{}); err == nil {
		t.Error("there is no end to taps")
	}
	if l.Close(tap); len(l.Tapped()) != 7 {
		t.Errorf("%d are open", len(l.Tapped()))
	}
}

func FuzzCopy(f *testing.F) {
	f.Add("/a?b=c", "User-Agent: x", "Referer: y")
	f.Add("/"+strings.Repeat("p", 900), "User-Agent: "+strings.Repeat("u ", 300), "X: "+strings.Repeat("v", 300))
	f.Fuzz(func(t *testing.T, target, first, second string) {
		const secret = "s3cr3t"
		subject := recenttest.Subject(recenttest.Address(1), target, "Cookie: sid="+secret, "Authorization: "+secret, first, second)
		if subject == nil || strings.Contains(target+first+second, secret) || strings.ContainsAny(target, "\r\n") {
			return
		}
		var r recent.Request
		var head wire.Request
		r.Set(subject, &recent.Outcome{})
		r.Subject(&head, nil)
		agent := subject.Request.Named("user-agent")
		if !bytes.HasPrefix(subject.Request.Target, head.Target) || !bytes.HasPrefix(agent, r.Agent()) || !bytes.Equal(wire.TrimSpace(r.Agent()), head.Named("user-agent")) ||
			!r.IsCut && (!bytes.Equal(agent, r.Agent()) || !head.Has(wire.Cookie)) {
			t.Fatalf("kept %q and %q", head.Target, r.Agent())
		}
		if bytes.Contains(head.AppendExcept(nil, 0), []byte(secret)) {
			t.Fatal("a credential is kept")
		}
	})
}

func TestOnlyAFlooderThatIsTurnedAwayIsNoPerson(t *testing.T) {
	from := func(client int, verdict recent.Verdict, floods bool) *recent.Request {
		return &recent.Request{Client: recenttest.Address(client), Outcome: recent.Outcome{Verdict: verdict, Floods: floods}}
	}
	busy, unlucky := from(2, recent.Served, true), from(3, recent.Refused, false)
	got := recent.WithoutFlooders([]*recent.Request{from(1, recent.Refused, false), from(1, recent.Refused, true), busy, unlucky})
	if len(got) != 2 || got[0] != busy || got[1] != unlucky {
		t.Errorf("%d requests are left", len(got))
	}
}
