package ticket

import (
	"bytes"
	"encoding/hex"
	"testing"
	"time"

	"seawall/counters"
)

const (
	secret, site = "a secret that all nodes have", "site.example"
	// firstVersion holds the line 12345678, settled, and the session "state".
	firstVersion = "0141d812266b96a18c1502528a5f6fd499364099e73c7392fde8cf5a977b3b0bfe70d7b58226841d70be3b4d0f48364ab04fe85b31cb5785c6e5eee61e2fd4"
	now          = counters.Instant(1.8e18)
)

func TestATicketOpensOnlyWithItsSecretAndName(t *testing.T) {
	for _, standing := range []Standing{{Line: 7}, {1 << 63, true}} {
		sealed := NewKey([]byte(secret)).Seal(site, standing, []byte("state"), now)
		if got, session, ok := NewKey([]byte(secret)).Open(site, sealed, now); !ok || got != standing || string(session) != "state" {
			t.Errorf("got %v %q %v, want %v", got, session, ok, standing)
		}
		_, _, elsewhere := NewKey([]byte(secret)).Open("shop.example", sealed, now)
		_, _, byOthers := NewKey([]byte(secret+".")).Open(site, sealed, now)
		_, _, byDefault := NewKey(nil).Open(site, NewKey(nil).Seal(site, standing, nil, now), now)
		if elsewhere || byOthers || byDefault || bytes.Contains(sealed, []byte("state")) {
			t.Errorf("opens under another name %v, secret %v, made-up key %v; or shows its text: %x", elsewhere, byOthers, byDefault, sealed)
		}
	}
}

func TestTheFirstVersionStillOpens(t *testing.T) {
	sealed, _ := hex.DecodeString(firstVersion)
	standing, session, ok := NewKey([]byte(secret)).Open(site, sealed, now)
	if !ok || standing.Line != 12345678 || !standing.Settled || string(session) != "state" {
		t.Errorf("got %v %q %v", standing, session, ok)
	}
}

func TestATicketExpires(t *testing.T) {
	key := NewKey(nil)
	for later, want := range map[time.Duration]bool{-time.Hour: true, lifetime: true, lifetime + time.Second: false} {
		if _, _, ok := key.Open(site, key.Seal(site, Standing{}, nil, now), now.Add(later)); ok != want {
			t.Errorf("%v later it opens: %v", later, ok)
		}
	}
}

func FuzzOpen(f *testing.F) {
	genuine, _ := hex.DecodeString(firstVersion)
	f.Add(genuine[:len(genuine)-1])
	f.Add(genuine[:headerSize])
	key := NewKey([]byte(secret))
	f.Fuzz(func(t *testing.T, sealed []byte) {
		if _, _, ok := key.Open(site, sealed, now); ok != bytes.Equal(sealed, genuine) {
			t.Errorf("%x opens: %v", sealed, ok)
		}
	})
}
