package cache

import (
	"fmt"
	"testing"
	"time"
)

func (b *bench) wantOutcome(l *Lookup, want Outcome) *Entry {
	b.t.Helper()
	got, entry := l.Outcome(b.now)
	if got != want {
		b.t.Fatalf("outcome %d, want %d", got, want)
	}
	return entry
}

func TestWaitersLearnTheOutcomeAtOnce(t *testing.T) {
	head := func(status int, fields ...string) func(*bench, *Lookup) {
		return func(b *bench, l *Lookup) { l.Head(b.response(status, fields...), &b.parser, b.now) }
	}
	for name, c := range map[string]struct {
		end     func(*bench, *Lookup)
		outcome Outcome
		next    Role
	}{
		"stored":        {func(b *bench, l *Lookup) { b.receive(l, 200, "page", aMinute) }, Stored, Leader},
		"other variant": {func(b *bench, l *Lookup) { b.receive(l, 200, "page", aMinute, "Vary: A") }, Again, Leader},
		"private":       {head(200, "Content-Length: 9", "Cache-Control: private"), Unshared, Alone},
		"error":         {head(500, "Content-Length: 9"), Unshared, Leader},
		"no reply":      {func(_ *bench, l *Lookup) { l.Fail(Failed) }, Failed, Leader},
		"leader gone":   {func(_ *bench, l *Lookup) { l.End() }, Again, Leader},
		"invalidated": {func(b *bench, l *Lookup) {
			b.invalidate("PUT /", 200)
			b.receive(l, 200, "old", aMinute)
		}, Again, Leader},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t)
			leader, waiter, gone := b.begin("GET /", "A: 1"), b.begin("HEAD /"), b.begin("GET /")
			b.enter(Leader, leader, false)
			leader.Depart(b.now)
			rung, silent := b.enter(Waiter, waiter, true), b.enter(Waiter, gone, false)
			gone.End()
			b.wantOutcome(waiter, Pending)
			c.end(b, leader)
			equal(t, "wakes", fmt.Sprint(rung.Load(), silent.Load()), "1 0")
			equal(t, "entry", b.wantOutcome(waiter, c.outcome) != nil, c.outcome == Stored)
			equal(t, "flights", len(b.cache.flights), 0)
			b.enter(c.next, b.begin("GET /"), false)
		})
	}
}

func TestAnUncacheableKeyIsRememberedBriefly(t *testing.T) {
	b := newBench(t)
	b.fetch(b.begin("GET /"), 200, "mine")
	b.advance(passTime - time.Second)
	b.enter(Alone, b.begin("GET /"), false)
	b.advance(time.Second)
	b.enter(Leader, b.begin("GET /"), false)

	// Nor can one odd request turn the cache off for a URL.
	b.fetch(b.begin("GET /a"), 400, "odd")
	b.fetch(b.begin("GET /a"), 200, "page", aMinute)
	b.wantHit("page", "GET /a")
	b.advance(time.Minute)
	b.enter(Leader, b.begin("GET /a"), false)
}

func TestOnlyARequestForTheWholeReplyLeads(t *testing.T) {
	b := newBench(t)
	for _, field := range []string{"Range: bytes=0-1", `If-None-Match: "a"`, "Cache-Control: no-store"} {
		b.enter(Alone, b.begin("GET /", field), false)
	}
	b.enter(Alone, b.begin("HEAD /"), false)
}

func TestASlowFlightIsGivenUpOn(t *testing.T) {
	b := newBench(t)
	leader, waiter := b.begin("GET /"), b.begin("GET /")
	b.enter(Leader, leader, false)
	b.enter(Waiter, waiter, false)
	b.now = waiter.Deadline()
	b.wantOutcome(waiter, Unshared)
	b.enter(Alone, b.begin("GET /"), false)
	b.fetch(leader, 200, "late", aMinute)
	b.wantHit("late", "GET /")
}

func TestARegularDoesNotWaitForAQueuedStranger(t *testing.T) {
	b := newBench(t)
	stranger, waiter, regular := b.begin("GET /"), b.begin("GET /"), b.begin("GET /")
	b.enter(Leader, stranger, false)
	b.enter(Waiter, waiter, false)
	b.enter(Leader, regular, true)
	b.enter(Waiter, b.begin("GET /"), true)
	stranger.Fail(Failed)
	b.wantOutcome(waiter, Pending)
	b.fetch(regular, 200, "page", aMinute)
	b.wantOutcome(waiter, Stored)
}

func TestAFlightCanBeHandedOver(t *testing.T) {
	b := newBench(t)
	first, waiter, background := b.begin("GET /"), b.begin("GET /"), &Lookup{}
	b.enter(Leader, first, false)
	b.enter(Waiter, waiter, false)
	first.HandOver(background, b.request("GET /"), nil)
	first.End()
	b.wantOutcome(waiter, Pending)
	b.fetch(background, 200, "page", aMinute)
	b.wantOutcome(waiter, Stored)
}
