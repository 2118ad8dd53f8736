package fair

import (
	"encoding/hex"
	"testing"
	"time"

	"seawall/counters"
)

const savedAt = counters.Instant(1e18)

func TestSavedRegularsAreThoseFromBeforeTheOverload(t *testing.T) {
	var old, heir Gate
	regular, firstBot, stranger := from(1), from(2), from(3)
	old.Served(regular.Address, savedAt.Add(-time.Minute))
	old.Served(firstBot.Address, savedAt.Add(-31*time.Second))
	old.overloadSince, old.overloadUntil = savedAt.Add(-30*time.Second), savedAt.Add(time.Second)
	heir.LoadRegulars(old.SaveRegulars(savedAt), savedAt)
	if !heir.HasStanding(&regular, savedAt) || heir.HasStanding(&firstBot, savedAt) || heir.HasStanding(&stranger, savedAt) {
		t.Error("want standing for the regular alone")
	}
}

// The stored form holds hashes, so a change to Key.Hash needs a new version of it.
func TestFirstVersionOfSavedRegularsStillLoads(t *testing.T) {
	saved, _ := hex.DecodeString("8bfb9fa902e6acbd3b9ac9c43b9ac9c4")
	regular := from(1)
	for later, want := range map[time.Duration]bool{0: true, standingLasts: false} {
		var g Gate
		if g.LoadRegulars(saved, savedAt.Add(later)); g.HasStanding(&regular, savedAt.Add(later)) != want {
			t.Errorf("%v later: want standing %v", later, want)
		}
	}
}

func FuzzLoadRegulars(f *testing.F) {
	f.Add([]byte("0123456789abcdef0123"))
	f.Fuzz(func(t *testing.T, saved []byte) {
		var g Gate
		if g.LoadRegulars(saved, savedAt); len(g.SaveRegulars(savedAt)) > len(saved) {
			t.Error("loading made regulars up")
		}
	})
}
