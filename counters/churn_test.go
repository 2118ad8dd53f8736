package counters

import (
	"fmt"
	"testing"
	"time"
)

func TestChurnFreesNoOffenderAndRefusesNoStranger(t *testing.T) {
	const keys = 100_000 // 25 times the table
	for _, rate := range []Rate{{100, time.Second}, {1, time.Hour}} {
		for _, span := range []time.Duration{2 * time.Second, 10 * time.Minute} {
			t.Run(fmt.Sprint(rate, " over ", span), func(t *testing.T) {
				table := smallTable(t)
				l := table.Limit(LimitSpec{Rate: rate})
				offender, passed, refused := addr("203.0.113.7"), 0, 0
				for i := range keys {
					now := start.Add(span / keys * time.Duration(i))
					refused += 1 - admitted(l, numbered(i), 1, now)
					passed += admitted(l, offender, 1, now)
				}
				if most := int(l.Quota()) + int(span/rate.interval()); passed > most || refused > 0 {
					t.Errorf("the offender got %d of at most %d, and %d others were refused", passed, most, refused)
				}
			})
		}
	}
}

func TestChurnSparesSlotsBansAndSpentLimits(t *testing.T) {
	table, k := smallTable(t), addr("203.0.113.7")
	l, score := table.Limit(exactly(3, SlidingWindow)), table.Score(ScoreSpec{BanTime: time.Minute})
	admitted(l, k, 40, start)
	table.AcquireSlot(k, 1, start)
	for range 25 {
		score.Record(k, Malformed, true, start)
	}
	later := start.Add(30 * time.Second)
	inParallel(4, func(worker int) bool {
		for i := range 10_000 {
			admitted(l, numbered(worker<<20+i), 3+i%2, later) // half of them are refused too
		}
		return true
	})
	_, free := table.AcquireSlot(k, 1, later)
	_, banned := score.Banned(k, later)
	if left := admitted(l, k, 1, later); left > 0 || free || !banned {
		t.Errorf("after the churn: %d admitted, a free slot %v, banned %v", left, free, banned)
	}
	if stats := table.Stats(later); stats.Evicted < 30_000 || stats.Live != stats.Capacity {
		t.Errorf("the table was not churned: %+v", stats)
	}
}

func TestKeysWithoutRoomAreStillLimitedAndNeverBanned(t *testing.T) {
	table := openTable(t, Options{MaxKeys: 512})
	score, l := table.Score(ScoreSpec{BanTime: time.Minute}), table.Limit(exactly(3, FixedWindow))
	var slots []Slot
	for i := range 2000 {
		slot, ok := table.AcquireSlot(numbered(i), 256, start)
		want(t, "a first slot", ok, true)
		slots = append(slots, slot)
	}
	want(t, "cells that slots have taken", table.Stats(start).Live, 512*slotQuota/shardCells)
	for i := range 25 * 1000 {
		score.Record(numbered(i/25), Malformed, true, start)
	}
	k, held := addr("203.0.113.7"), 0
	for range 100 {
		if _, ok := table.AcquireSlot(k, 20, start); ok {
			held++
		}
	}
	if held == 0 || held > 20 {
		t.Errorf("a key without room holds %d slots of 20", held)
	}
	want(t, "admitted without room", admitted(l, k, 3, start), 3)
	for range 1000 {
		if d := l.Take(k, start); d.Outcome != Refuse || d.Flood {
			t.Fatalf("a key without room got %+v", d)
		}
	}
	for _, slot := range slots {
		slot.Release()
	}
	want(t, "admitted once there is room", admitted(l, k, 9, start), 3)
}
