package ticket

import (
	"bytes"
	"encoding/hex"
	"testing"
)

const (
	secret, site = "a secret that all nodes have", "site.example"
	// firstVersion holds the line "12345678", settled, and the session "state".
	firstVersion = "01be88d6c42347bc62a301b033a7b8d302191fe88b434694c3110ab01f033f8ad06f578bc1c857eddd9ae9d2b084312acc01531975858c"
)

func TestATicketOpensOnlyWithItsSecretAndName(t *testing.T) {
	for _, standing := range []Standing{NewStanding(), {NewStanding().Line, true}} {
		sealed := NewKey([]byte(secret)).Seal(site, standing, []byte("state"))
		if got, session, ok := NewKey([]byte(secret)).Open(site, sealed); !ok || got != standing || string(session) != "state" {
			t.Errorf("got %v %q %v, want %v", got, session, ok, standing)
		}
		_, _, elsewhere := NewKey([]byte(secret)).Open("shop.example", sealed)
		_, _, byOthers := NewKey([]byte(secret+".")).Open(site, sealed)
		_, _, byDefault := NewKey(nil).Open(site, NewKey(nil).Seal(site, standing, nil))
		if elsewhere || byOthers || byDefault || bytes.Contains(sealed, standing.Line[:]) {
			t.Errorf("opens under another name %v, secret %v, made-up key %v; or shows its line: %x", elsewhere, byOthers, byDefault, sealed)
		}
	}
}

func TestTheFirstVersionStillOpens(t *testing.T) {
	sealed, _ := hex.DecodeString(firstVersion)
	standing, session, ok := NewKey([]byte(secret)).Open(site, sealed)
	if !ok || string(standing.Line[:]) != "12345678" || !standing.Settled || string(session) != "state" {
		t.Errorf("got %v %q %v", standing, session, ok)
	}
}

func FuzzOpen(f *testing.F) {
	genuine, _ := hex.DecodeString(firstVersion)
	f.Add(genuine[:len(genuine)-1])
	f.Add(genuine[:headerSize])
	key := NewKey([]byte(secret))
	f.Fuzz(func(t *testing.T, sealed []byte) {
		if _, _, ok := key.Open(site, sealed); ok != bytes.Equal(sealed, genuine) {
			t.Errorf("%x opens: %v", sealed, ok)
		}
	})
}
